"""Independent random streams, each fixed by the run's seed and a name."""

import zlib

import numpy as np


def generator(seed: int, *path: str | int) -> np.random.Generator:
    key = tuple(zlib.crc32(part.encode()) if isinstance(part, str) else part for part in path)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))
