"""Recorded episodes: reading, writing and playing them, and their transitions to learn from."""
