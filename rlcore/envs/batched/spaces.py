"""Maps a batch of observations to flat rows, and flat rows to a batch of actions."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple, flatdim

from rlcore.core.protocols import Array
from rlcore.envs.observations import check_bytes, observation_error
from rlcore.envs.spaces import ActionCodec, box_scale

Rows = slice | Array
BatchWriter = Callable[[Any, Rows, Array], None]
"""Writes some rows of a batch of observations into as many flat rows, and checks them against their space."""


def batch_writer(space: Space[Any], n_envs: int, start: int = 0, name: str = "observation") -> BatchWriter:
    if isinstance(space, Dict | Tuple):
        return _composite_writer(space, n_envs, start, name)
    columns, size = slice(start, start + flatdim(space)), math.prod(space.shape or ())
    long_sides = [side for side in space.shape or () if side != 1]

    def write(value: Any, rows: Rows, flat: Array) -> None:
        batch = np.asarray(value)
        if batch.dtype.kind not in "biuf":
            raise observation_error(name, value, "does not hold numbers", space)
        if batch.shape[:1] != (n_envs,) or [side for side in batch.shape[1:] if side != 1] != long_sides:
            raise observation_error(
                name, value, f"has the shape {batch.shape} for {n_envs} environments", space
            )
        batch = batch.reshape(n_envs, size)[rows]
        if isinstance(space, Box):
            flat[:, columns] = check_bytes(batch) if flat.dtype == np.uint8 else batch
        else:
            _write_discrete(space, name, batch, flat[:, columns])

    return write


def _composite_writer(space: "Dict | Tuple[Any]", n_envs: int, start: int, name: str) -> BatchWriter:
    parts = []
    for key, part in space.spaces.items() if isinstance(space, Dict) else enumerate(space.spaces):
        parts.append((key, batch_writer(part, n_envs, start, f"{name}[{key!r}]")))
        start += flatdim(part)

    def write(value: Any, rows: Rows, flat: Array) -> None:
        for key, write_part in parts:
            try:
                item = value[key]
            except (LookupError, TypeError):
                raise observation_error(name, value, f"lacks its part {key!r}", space) from None
            write_part(item, rows, flat)

    return write


def _write_discrete(space: Any, name: str, batch: Array, flat: Array) -> None:
    if isinstance(space, MultiBinary):
        sizes, lowest = np.array([2]), np.array([0])
    else:
        sizes, lowest = (
            np.ravel(space.n if isinstance(space, Discrete) else space.nvec),
            np.ravel(space.start),
        )
    index = batch.astype(np.float64) - lowest
    if (outside := ~((index >= 0) & (index < sizes) & (index % 1 == 0))).any():
        raise observation_error(name, batch[outside.any(axis=1)][0], "is outside its space", space)
    if isinstance(space, MultiBinary):
        flat[...] = batch
    else:
        flat[...] = 0
        np.put_along_axis(flat, index.astype(np.intp) + np.cumsum(sizes, dtype=np.intp) - sizes, 1, axis=1)


class BatchDecoder:
    """As `ActionCodec.decode`, for a row of each environment."""

    def __init__(self, space: Space[Any]) -> None:
        self._next_continuous, self._next_choice = 0, ActionCodec(space).continuous
        self.decode = self._decoder(space)

    def _decoder(self, space: Space[Any]) -> Callable[[Array], Any]:
        if isinstance(space, Dict):
            named = {key: self._decoder(child) for key, child in space.spaces.items()}
            return lambda flat: {key: decode(flat) for key, decode in named.items()}
        if isinstance(space, Tuple):
            ordered = [self._decoder(child) for child in space.spaces]
            return lambda flat: tuple(decode(flat) for decode in ordered)
        shape, size = (-1, *(space.shape or ())), math.prod(space.shape or ())
        if not isinstance(space, Box):
            columns = slice(self._next_choice, self._next_choice + size)
            start = space.start if isinstance(space, Discrete | MultiDiscrete) else 0
            self._next_choice += size
            return lambda flat: (flat[:, columns].reshape(shape) + start).astype(space.dtype)
        columns = slice(self._next_continuous, self._next_continuous + size)
        self._next_continuous += size
        centre, radius, low, high, _ = box_scale(space)

        def decode(flat: Array) -> Array:
            action = np.minimum(np.maximum(centre + radius * flat[:, columns], low), high)
            whole = action if space.dtype.kind == "f" else np.rint(action)
            return np.asarray(whole, space.dtype).reshape(shape)

        return decode
