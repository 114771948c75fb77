"""Curves: compressed columns in the database, and their live tail in Redis."""
