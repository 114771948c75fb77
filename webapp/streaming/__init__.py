"""Server-sent events that carry running runs' points and states to clients."""
