"""`rldeck check`: tries a user's environment or algorithm, and says what would break exact resume."""
