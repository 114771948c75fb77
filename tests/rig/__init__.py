"""Real servers on loopback, for tests and benchmarks to start, use and break."""
