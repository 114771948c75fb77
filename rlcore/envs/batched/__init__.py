"""Batched environments: a Gymnasium `VectorEnv`, which steps many environments in one call."""
