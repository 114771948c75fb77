"""The schemas of experiment specs, and reading them from text."""
