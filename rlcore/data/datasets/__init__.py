"""Offline datasets in Minari's format: reading and writing their episodes, and sampling transitions."""
