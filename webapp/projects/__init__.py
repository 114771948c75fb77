"""Projects, and the role that each user has in them."""
