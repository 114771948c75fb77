"""Experiment specs: read from text, checked, and resolved into plans that a trainer can follow."""
