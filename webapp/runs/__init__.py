"""Experiments, runs, attempts and snapshots, and all that changes them."""
