"""Benchmarks of the dashboard and its API, against MLflow."""
