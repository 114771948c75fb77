"""Turns a model that Stable-Baselines3 saved into a snapshot that can act, or start a run."""
