"""Measurements of the running product. docs/benchmarks.md has the commands and the figures."""
