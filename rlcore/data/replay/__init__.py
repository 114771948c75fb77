"""Where past transitions are kept, and the ways to draw them."""
