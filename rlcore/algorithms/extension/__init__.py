"""What runs extensions. The built-in ones are in `rlcore.extensions`, as they use only public names."""
