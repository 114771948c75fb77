"""Runs the benchmarks in specs/ on a server, and reports them in docs/reference/baselines.md."""
