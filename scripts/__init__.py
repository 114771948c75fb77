"""Tools for developing rldeck."""
