"""Trains the presets, scores them on fresh episodes, and writes the tables in docs/reference/scores.md."""
