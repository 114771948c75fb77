"""Benchmarks: several methods on several environments, launched and judged as one thing."""
