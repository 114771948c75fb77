"""Registered workers, and the hardware that each reports."""
