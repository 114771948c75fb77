"""Workers, and the scheduler that places runs on them."""
