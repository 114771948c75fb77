"""The pages: rendered on the server, and kept live by small ES modules."""
