"""The training loop, evaluation, early stopping, and running in a folder."""
