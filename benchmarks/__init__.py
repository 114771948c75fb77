"""Benchmarks of the running product. docs/reference/performance.md has the commands and the results."""
