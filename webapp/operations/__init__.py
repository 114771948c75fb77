"""Keeping an install: its health, its figures for Prometheus, and its backups."""
