"""PettingZoo's parallel environments, stepped as one environment with joint spaces."""
