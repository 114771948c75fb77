"""Storage of flat observations, in as few bytes as their space allows."""

from typing import NamedTuple

import numpy as np
import torch
from gymnasium import Space

from rlcore.core.errors import RLCoreError
from rlcore.core.protocols import Array
from rlcore.envs.spaces import column_dtypes
from rlcore.optim.cuda import upload


class _Part(NamedTuple):
    columns: slice
    stored: Array


class ObservationStorage:
    """A table in the host's memory. It takes and gives float32."""

    def __init__(self, space: Space[object], rows: int) -> None:
        # Pages of zeros cost no memory until they are written.
        self._parts = [
            _Part(columns, np.zeros((rows, columns.stop - columns.start), dtype))
            for columns, dtype in column_dtypes(space)
        ]
        self._all_float32 = [part.stored.dtype for part in self._parts] == [np.float32]

    def __len__(self) -> int:
        return len(self._parts[0].stored)

    def write(self, rows: slice | Array, observations: Array) -> None:
        if self._all_float32:
            self._parts[0].stored[rows] = observations
            return
        for columns, stored in self._parts:
            with np.errstate(invalid="ignore"):
                narrow = observations[:, columns].astype(stored.dtype)
            if stored.dtype == np.uint8 and not np.array_equal(narrow, observations[:, columns]):
                raise RLCoreError(
                    "The observation space promises whole numbers from 0 to 255, but an observation has "
                    "others. Declare the space as float32."
                )
            stored[rows] = narrow

    def read(self, rows: Array) -> Array:
        """Rows past the end wrap around."""
        if self._all_float32:
            return self._parts[0].stored.take(rows, axis=0, mode="wrap")
        parts = [part.stored.take(rows, axis=0, mode="wrap") for part in self._parts]
        return np.concatenate(parts, axis=1, dtype=np.float32)

    def fetch(self, rows: Array) -> Array | torch.Tensor:
        """As `read`, but from wherever is nearest to the networks."""
        return self.read(rows)

    def fetch_into(self, batch: Array | torch.Tensor, positions: Array, rows: Array) -> None:
        assert isinstance(batch, np.ndarray)
        batch[positions] = self.read(rows)

    def saved(self, rows: int) -> list[Array]:
        return [part.stored[:rows] for part in self._parts]

    def load(self, saved: list[Array]) -> None:
        self._parts = [
            _Part(columns, restore_array(stored, array))
            for (columns, stored), array in zip(self._parts, saved, strict=True)
        ]


class DeviceObservationStorage(ObservationStorage):
    """With a copy on a device, so that a batch of observations never crosses the bus."""

    def __init__(self, space: Space[object], rows: int, device: torch.device) -> None:
        super().__init__(space, rows)
        self._device = device
        self._mirrors = [torch.zeros_like(torch.from_numpy(array), device=device) for _, array in self._parts]

    def write(self, rows: slice | Array, observations: Array) -> None:
        super().write(rows, observations)
        there = rows if isinstance(rows, slice) else upload(rows, self._device)
        for mirror, part in zip(self._mirrors, self._parts, strict=True):
            mirror[there] = upload(part.stored[rows], self._device)

    def fetch(self, rows: Array) -> torch.Tensor:
        there = upload(rows % len(self), self._device)
        return torch.cat([mirror.index_select(0, there).float() for mirror in self._mirrors], dim=1)

    def fetch_into(self, batch: Array | torch.Tensor, positions: Array, rows: Array) -> None:
        assert isinstance(batch, torch.Tensor)
        batch.index_copy_(0, upload(positions, self._device), self.fetch(rows))

    def load(self, saved: list[Array]) -> None:
        super().load(saved)
        for mirror, array in zip(self._mirrors, saved, strict=True):
            mirror[: len(array)] = torch.from_numpy(array)


def restore_array(empty: Array, saved: Array) -> Array:
    """A full table is taken over and not copied, since it may be most of the machine's memory."""
    if saved.shape == empty.shape:
        return saved
    empty[: len(saved)] = saved
    return empty
