"""Runs the benchmarks in specs/ on a server, and writes their scores and curves to docs/reference/baselines.md."""
