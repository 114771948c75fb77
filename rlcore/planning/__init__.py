"""Resolves a spec against real environments and algorithms, and works out what it needs of a machine."""
