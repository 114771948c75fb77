"""Users, their API tokens and their one-time sign-in links."""
