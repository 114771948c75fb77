"""Gymnasium environments. Nothing here imports torch, so an environment's own process starts quickly."""
