"""Operating an install: setup, health checks, Prometheus metrics and backups."""
