"""The built-in extensions. Like a user's own, they use only public names."""
