"""Benchmarks of training speed: rldeck against Stable-Baselines3, SBX and Rejax."""
