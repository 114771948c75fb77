"""Reads the logs that other libraries write: for imports, and for a script while it runs."""
