"""Searches over an experiment's settings. All their state is in the database."""
