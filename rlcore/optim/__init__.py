"""Gradient steps and optimizers: eager, compiled or as CUDA graphs, and the natural gradient."""
