"""Checks observations against their space while it flattens them."""

import logging
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple, flatdim

from rlcore.core.errors import StepError
from rlcore.core.fields import short_repr
from rlcore.core.protocols import Array
from rlcore.envs.rewards import LARGEST_FLOAT32
from rlcore.envs.spaces import format_space, leaves

log = logging.getLogger(__name__)

_WHOLE = (int, np.integer)

Writer = Callable[[Any, Array], None]
"""Writes an observation into its columns of a flat row, as `flatten_observation` lays them out."""


def observation_writer(space: Space[Any], start: int = 0, name: str = "observation") -> Writer:
    if isinstance(space, Dict | Tuple):
        return _composite_writer(space, start, name)
    if isinstance(space, Discrete):
        return _discrete_writer(space, start, name)
    if isinstance(space, MultiDiscrete):
        return _multi_discrete_writer(space, start, name)
    if isinstance(space, MultiBinary):
        return _multi_binary_writer(space, start, name)
    assert isinstance(space, Box)
    return _box_writer(space, start, name)


def observation_error(name: str, value: Any, fault: str, space: Space[Any]) -> StepError:
    text = " ".join(short_repr(value).split())
    return StepError(f"the {name} {text}, which {fault}. Its space is {format_space(space)}")


def check_bytes(values: Array) -> Array:
    """Refuses values that bytes would round."""
    if values.dtype != np.uint8:
        with np.errstate(invalid="ignore"):
            if not np.array_equal(values.astype(np.uint8), values):
                raise StepError(
                    "an observation with other values than the whole numbers from 0 to 255 that its space "
                    "promises. Declare the space as float32"
                )
    return values


def _composite_writer(space: "Dict | Tuple[Any]", start: int, name: str) -> Writer:
    parts = []
    for key, part in space.spaces.items() if isinstance(space, Dict) else enumerate(space.spaces):
        parts.append((key, observation_writer(part, start, f"{name}[{key!r}]")))
        start += flatdim(part)

    def write(value: Any, row: Array) -> None:
        for key, write_part in parts:
            try:
                item = value[key]
            except (LookupError, TypeError):
                raise observation_error(name, value, f"lacks its part {key!r}", space) from None
            write_part(item, row)

    return write


def _array_reader(space: Space[Any], name: str) -> Callable[[Any], Array]:
    """Axes of length one may be missing or extra, but only in the way of the first observation."""
    shapes: list[Any] = []

    def read(value: Any) -> Array:
        try:
            array = np.asarray(value)
        except ValueError:
            raise observation_error(name, value, "is no array", space) from None
        if array.dtype.kind not in "biuf":
            raise observation_error(name, value, "does not hold numbers", space)
        if not shapes:
            alike = array.squeeze().shape == tuple(side for side in space.shape or () if side != 1)
            shapes.extend([space.shape, array.shape if alike else space.shape])
        if array.shape not in shapes and not array.size == 1 == math.prod(space.shape or ()):
            raise observation_error(name, value, f"has the shape {array.shape}", space)
        return array.ravel()

    return read


def _box_writer(space: Box, start: int, name: str) -> Writer:
    columns, read = slice(start, start + flatdim(space)), _array_reader(space, name)
    # Gymnasium rounds the parts of a Dict or a Tuple to their own types.
    dtype = None if name == "observation" else space.dtype
    is_flat, known_shape = len(space.shape) == 1 and dtype is None, None
    is_bytes = bool(space.dtype == np.uint8)

    def write(value: Any, row: Array) -> None:
        nonlocal known_shape
        if type(value) is not np.ndarray or value.shape != known_shape:
            value, known_shape = read(value), space.shape
        if is_bytes and row.dtype == np.uint8:
            check_bytes(value)
        row[columns] = value if is_flat else np.asarray(value, dtype).ravel()

    return write


def _discrete_writer(space: Discrete, start: int, name: str) -> Writer:
    allowed = range(int(space.start), int(space.start + space.n))
    columns, read = slice(start, start + len(allowed)), _array_reader(space, name)

    def write(value: Any, row: Array) -> None:
        number = int(value) if isinstance(value, _WHOLE) else read(value).item()
        if number not in allowed:
            raise observation_error(name, value, "is outside its space", space)
        row[columns] = 0
        row[start + int(number) - allowed.start] = 1

    return write


def _multi_discrete_writer(space: MultiDiscrete, start: int, name: str) -> Writer:
    columns, read = slice(start, start + flatdim(space)), _array_reader(space, name)
    sizes, lowest = space.nvec.ravel().astype(np.uintp), space.start.ravel().astype(np.intp)
    offsets = (start + np.cumsum(sizes) - sizes).astype(np.intp)

    def write(value: Any, row: Array) -> None:
        index = (given := read(value)).astype(np.intp) - lowest
        # Unsigned, a negative index is too large as well.
        if np.count_nonzero(index.view(np.uintp) >= sizes) or (given.dtype.kind == "f" and (given % 1).any()):
            raise observation_error(name, value, "is outside its space", space)
        row[columns] = 0
        row[offsets + index] = 1

    return write


def _multi_binary_writer(space: MultiBinary, start: int, name: str) -> Writer:
    columns, read = slice(start, start + flatdim(space)), _array_reader(space, name)

    def write(value: Any, row: Array) -> None:
        row[columns] = flags = read(value)
        if not {0, 1}.issuperset(flags.tobytes() if flags.itemsize == 1 else flags.tolist()):
            raise observation_error(name, value, "is outside its space", space)

    return write


class ObservationBounds:
    """Refuses NaN and infinity in a batch of flat observations, and warns once of a value outside its Box."""

    def __init__(self, space: Space[Any], shape: tuple[int, ...], warn: bool) -> None:
        self._space = space
        self._low, self._high = (np.full(shape, sign * LARGEST_FLOAT32, np.float32) for sign in (-1, 1))
        self._all_true, start = np.ones(shape, bool).tobytes(), 0
        for leaf in leaves(space):
            columns = slice(start, start := start + flatdim(leaf))
            if warn and isinstance(leaf, Box):
                self._low[:, columns], self._high[:, columns] = (
                    bound.astype(np.float64).ravel().clip(-LARGEST_FLOAT32, LARGEST_FLOAT32)
                    for bound in (leaf.low, leaf.high)
                )
        # Bytes are many, and cannot be NaN.
        self.needed = any(isinstance(leaf, Box) and leaf.dtype != np.uint8 for leaf in leaves(space))
        self._has_bounds = bool((self._low > -LARGEST_FLOAT32).any() or (self._high < LARGEST_FLOAT32).any())

    def check(self, batch: Array, step: int) -> None:
        if not self._has_bounds and np.isfinite(batch).tobytes() == self._all_true:
            return
        # Through bytes, which is the quickest way to ask NumPy whether all of a small array are true.
        if (batch >= self._low).tobytes() == self._all_true == (batch <= self._high).tobytes():
            return
        finite = np.isfinite(batch)
        outside = (batch < self._low) | (batch > self._high) if finite.all() else ~finite
        row, column = np.argwhere(outside)[0]
        found = f"{batch[row, column]:g} in column {column}"
        if not finite.all():
            raise StepError(f"An observation has {found}. Its space is {format_space(self._space)}.")
        log.warning(
            "At step %s an observation has %s, outside its space %s. This is said only once.",
            *(f"{step:,}", found, format_space(self._space)),
        )
        self._low[...], self._high[...] = -LARGEST_FLOAT32, LARGEST_FLOAT32
