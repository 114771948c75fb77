"""Hyperparameter sweeps. All their state is in the database."""
