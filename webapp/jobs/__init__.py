"""What all work for a worker shares: its states, and the lease that fences its writes."""
