"""Trains the presets, scores them on fresh episodes, and writes the table in docs/algorithms.md."""
