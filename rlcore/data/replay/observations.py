"""Storage of flat observations, in as few bytes as their space allows."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import Space
from gymnasium.spaces import flatdim

from rlcore.core.errors import StepError
from rlcore.core.protocols import Array
from rlcore.data.replay.frames import FrameTable, stack_depth
from rlcore.data.replay.table import Table
from rlcore.envs.observations import check_bytes
from rlcore.envs.spaces import column_dtypes, leaves
from rlcore.optim.cuda import upload

PIECE_ROWS = 256


class _Part(NamedTuple):
    columns: slice
    dtype: type
    table: Table | FrameTable


class ObservationStorage:
    """A table in the host's memory. It gives `dtype`, which may be uint8 if the space holds nothing else."""

    def __init__(self, space: Space[object], rows: int, dtype: type = np.float32) -> None:
        self._rows, self._dtype, self._runs = rows, dtype, column_dtypes(space)
        self._parts = list(_parts(space, rows))
        only, *others = self._parts
        self._only = only.table if not others and only.dtype is dtype else None
        """The one table, where it needs no conversion."""

    def __len__(self) -> int:
        return self._rows

    def write(self, rows: slice | Array, observations: Array) -> None:
        if self._only and observations.dtype == self._dtype:
            self._only.write(rows, observations)
            return
        for columns, dtype, table in self._parts:
            part = observations[:, columns]
            try:
                table.write(rows, (check_bytes(part) if dtype is np.uint8 else part).astype(dtype))
            except StepError as error:
                raise StepError(f"It gave {error}.") from None

    def read(self, rows: Array) -> Array:
        """Rows past the end wrap around."""
        if self._only:
            return self._only.read(rows)
        return np.concatenate([part.table.read(rows) for part in self._parts], axis=1, dtype=self._dtype)

    def fetch(self, rows: Array) -> Array | torch.Tensor:
        """As `read`, but from wherever is nearest to the networks."""
        return self.read(rows)

    def fetch_into(self, batch: Array | torch.Tensor, positions: Array, rows: Array) -> None:
        assert isinstance(batch, np.ndarray)
        batch[positions] = self.read(rows)

    def saved(self, rows: int) -> list[Any]:
        return [part.table.saved(rows) for part in self._parts]

    def load(self, saved: list[Any]) -> None:
        if len(saved) < len(self._parts):
            # Format 1 holds a stack of frames in one array with the bytes beside it.
            saved = [
                array[:, part.columns.start - run.start : part.columns.stop - run.start]
                for (run, _), array in zip(self._runs, saved, strict=True)
                for part in self._parts
                if run.start <= part.columns.start < run.stop
            ]
        for part, content in zip(self._parts, saved, strict=True):
            part.table.load(content)


def _parts(space: Space[object], rows: int) -> Iterator[_Part]:
    """One for each stack of frames, and one for each run of other columns of one type."""
    start = 0
    for (dtype, depth), group in groupby(
        leaves(space), lambda leaf: (column_dtypes(leaf)[0][1], stack_depth(leaf))
    ):
        sizes = list(map(flatdim, group))
        for size in sizes if depth > 1 else [sum(sizes)]:
            table = FrameTable(rows, depth, size // depth) if depth > 1 else Table(rows, (size,), dtype)
            yield _Part(slice(start, start := start + size), dtype, table)


class DeviceObservationStorage(ObservationStorage):
    """With a copy on a device, so that a batch of observations never crosses the bus."""

    def __init__(
        self, space: Space[object], rows: int, dtype: type = np.float32, *, device: torch.device
    ) -> None:
        super().__init__(space, rows, dtype)
        self._device = device
        self._mirrors = [
            torch.zeros((rows, columns.stop - columns.start), dtype=_torch_dtype(stored), device=device)
            for columns, stored, _ in self._parts
        ]

    def write(self, rows: slice | Array, observations: Array) -> None:
        super().write(rows, observations)
        there = rows if isinstance(rows, slice) else upload(rows, self._device)
        for mirror, (columns, dtype, _) in zip(self._mirrors, self._parts, strict=True):
            mirror[there] = upload(observations[:, columns].astype(dtype), self._device)

    def fetch(self, rows: Array) -> torch.Tensor:
        there, dtype = upload(rows % len(self), self._device), _torch_dtype(self._dtype)
        return torch.cat([mirror.index_select(0, there).to(dtype) for mirror in self._mirrors], dim=1)

    def fetch_into(self, batch: Array | torch.Tensor, positions: Array, rows: Array) -> None:
        assert isinstance(batch, torch.Tensor)
        batch.index_copy_(0, upload(positions, self._device), self.fetch(rows))

    def load(self, saved: list[Any]) -> None:
        super().load(saved)
        count = len(saved[0]["numbers"] if isinstance(saved[0], dict) else saved[0])
        for start in range(0, count, PIECE_ROWS):
            rows = np.arange(start, min(start + PIECE_ROWS, count))
            for mirror, part in zip(self._mirrors, self._parts, strict=True):
                mirror[start : start + len(rows)] = torch.from_numpy(part.table.read(rows))


def _torch_dtype(dtype: type) -> torch.dtype:
    return torch.uint8 if dtype is np.uint8 else torch.float32
