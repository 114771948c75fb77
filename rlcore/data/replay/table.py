"""An array whose memory grows with the rows that are in use, and that is loaded without a copy."""

import math
import sys

import numpy as np
from numpy.typing import DTypeLike

from rlcore.core.protocols import Array

# Pages of zeros cost no memory until they are written, but the system refuses to promise too many.
FIRST_BYTES = 256 * 2**20
GROWTH_BYTES = 16 * 2**20


class Table:
    def __init__(self, capacity: int, shape: tuple[int, ...] = (), dtype: DTypeLike = np.float32) -> None:
        self.capacity = capacity
        self._row_bytes = max(math.prod(shape) * np.dtype(dtype).itemsize, 1)
        self.rows: Array = np.zeros((min(capacity, FIRST_BYTES // self._row_bytes + 1), *shape), dtype)
        """Keep no reference to it across `reserve`, or that must make a copy."""

    def reserve(self, count: int) -> None:
        """Makes room for the first `count` rows, or for all."""
        if len(self.rows) >= min(count, self.capacity):
            return
        shape = (min(count + GROWTH_BYTES // self._row_bytes, self.capacity), *self.rows.shape[1:])
        # Ours and the argument's. NumPy's own count finds one too many from Python 3.14 on.
        is_shared = sys.getrefcount(self.rows) > 2
        if self.rows.flags.owndata and not is_shared:
            # The system moves the pages, and copies none.
            self.rows.resize(shape, refcheck=False)
        else:
            self.rows, old = np.zeros(shape, self.rows.dtype), self.rows
            self.rows[: len(old)] = old

    def write(self, rows: slice | Array, values: Array) -> None:
        if len(self.rows) < self.capacity:
            self.reserve(
                rows.indices(self.capacity)[1] if isinstance(rows, slice) else rows.max(initial=0) + 1
            )
        self.rows[rows] = values

    def read(self, rows: Array) -> Array:
        """Rows past the capacity wrap around."""
        return self.rows.take(rows, axis=0, mode="wrap")

    def saved(self, count: int) -> Array:
        return self.rows[:count]

    def load(self, saved: Array) -> None:
        """A large array is taken over, since it may be most of the machine's memory."""
        if (
            saved.shape[1:] != self.rows.shape[1:]
            or saved.dtype != self.rows.dtype
            or len(saved) > self.capacity
        ):
            raise ValueError(f"A saved table of {saved.dtype} {saved.shape} does not fit the replay buffer.")
        if saved.flags.owndata and saved.nbytes > GROWTH_BYTES:
            self.rows = saved
        else:
            self.write(slice(len(saved)), saved)
