"""Maps Gymnasium's spaces to and from the flat float32 vectors that algorithms work on."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

from rlcore.core.protocols import Array, State

ALL_KINDS = (Box, Discrete, MultiDiscrete, MultiBinary, Dict, Tuple)

# Many environments write "no bound" as the largest float32.
LARGEST_REAL_BOUND = 1e9


@dataclass(frozen=True)
class Spaces:
    """The kinds of space that an algorithm can handle."""

    actions: tuple[type, ...] = ALL_KINDS
    observations: tuple[type, ...] = ALL_KINDS
    bounded_actions_only: bool = False


def unsupported_reason(
    supported: Spaces, observation_space: Space[Any], action_space: Space[Any]
) -> str | None:
    """Why an algorithm cannot handle these spaces, if it cannot."""
    for role, space, kinds in (
        ("observation", observation_space, supported.observations),
        ("action", action_space, supported.actions),
    ):
        if part := next(([part] for part in _parts(space) if not isinstance(part, kinds)), None):
            names = ", ".join(kind.__name__ for kind in kinds)
            return f"its {role} space has {format_space(part[0])}, and only {names} can be handled"
    if supported.bounded_actions_only and not ActionCodec(action_space).bounded:
        return f"its action space {format_space(action_space)} has no finite bounds to scale to"
    return None


def format_space(space: Space[Any]) -> str:
    text = " ".join(str(space).split())
    return text if len(text) <= 120 else f"{text[:117]}..."


def _parts(space: Space[Any]) -> Iterator[Space[Any]]:
    yield space
    if isinstance(space, Dict | Tuple):
        for child in space.spaces.values() if isinstance(space, Dict) else space.spaces:
            yield from _parts(child)


def flatten_observation(space: Space[Any], observation: Any) -> Array:
    """Discrete parts become one-hot. Always a copy, as environments may reuse their buffers."""
    flat = observation if type(space) is Box else spaces.flatten(space, observation)
    return np.array(flat, dtype=np.float32).ravel()


def leaves(space: Space[Any]) -> list[Space[Any]]:
    """In the order of a flat observation's columns."""
    return [part for part in _parts(space) if not isinstance(part, Dict | Tuple)]


def column_dtypes(space: Space[Any]) -> list[tuple[slice, type]]:
    """The columns of a flat observation, in runs that need float32 or fit in bytes, as images do."""
    runs, start = [], 0
    for dtype, group in groupby(leaves(space), _narrowest):
        stop = start + sum(map(spaces.flatdim, group))
        runs.append((slice(start, stop), dtype))
        start = stop
    return runs


def _narrowest(space: Space[Any]) -> type:
    return np.float32 if isinstance(space, Box) and space.dtype != np.uint8 else np.uint8


def stored_bytes(space: Space[Any]) -> int:
    return sum((part.stop - part.start) * np.dtype(dtype).itemsize for part, dtype in column_dtypes(space))


class Scale(NamedTuple):
    centre: Array
    radius: Array
    low: Array
    high: Array
    bounded: Array


def box_scale(space: Box) -> Scale:
    low, high = (bound.astype(np.float64).ravel() for bound in (space.low, space.high))
    bounded = (low > -LARGEST_REAL_BOUND) & (high < LARGEST_REAL_BOUND)
    lower, upper = np.where(bounded, low, -1.0), np.where(bounded, high, 1.0)
    # With a bound on one side only, centre on that bound if zero is out of range.
    centre = np.where(bounded, (lower + upper) / 2, np.clip(0.0, low, high))
    return Scale(centre, (upper - lower) / 2, low, high, bounded)


class ActionCodec:
    """A flat action is `continuous` numbers, then one index for each entry of `choices`.

    -1 and 1 stand for the bounds of a bounded number, and an index starts at 0.
    """

    def __init__(self, space: Space[Any]) -> None:
        self.space = space
        self.continuous = 0
        self.choices: list[int] = []
        self.bounded = True
        self.decode = self._decoder(space)

    @property
    def size(self) -> int:
        """Of a flat action."""
        return self.continuous + len(self.choices)

    def _decoder(self, space: Space[Any]) -> Callable[[Array], Any]:
        if isinstance(space, Dict):
            named = {key: self._decoder(child) for key, child in space.spaces.items()}
            return lambda flat: {key: decode(flat) for key, decode in named.items()}
        if isinstance(space, Tuple):
            ordered = [self._decoder(child) for child in space.spaces]
            return lambda flat: tuple(decode(flat) for decode in ordered)
        if isinstance(space, Box):
            return self._box_decoder(space)
        return self._choice_decoder(space)

    def _box_decoder(self, space: Box) -> Callable[[Array], Array]:
        centre, radius, low, high, bounded = box_scale(space)
        integer = not np.issubdtype(space.dtype, np.floating)
        columns = slice(self.continuous, self.continuous + low.size)
        self.continuous = columns.stop
        self.bounded &= bool(bounded.all())
        if space.dtype == np.float32 and len(space.shape) == 1 and (low == -1).all() and (high == 1).all():
            lowest, highest = space.low, space.high
            return lambda flat: np.minimum(np.maximum(flat[columns], lowest), highest)

        def decode(flat: Array) -> Array:
            action = np.minimum(np.maximum(centre + radius * flat[columns], low), high)
            return np.asarray(np.rint(action) if integer else action, dtype=space.dtype).reshape(space.shape)

        return decode

    def _choice_decoder(self, space: Space[Any]) -> Callable[[Array], Any]:
        first = len(self.choices)
        if isinstance(space, Discrete):
            self.choices.append(int(space.n))
            offset = int(space.start)
            if space is self.space and not offset:
                return lambda flat: int(flat[0])
            return lambda flat: int(flat[self.continuous + first]) + offset
        assert isinstance(space, MultiDiscrete | MultiBinary)
        sizes = space.nvec if isinstance(space, MultiDiscrete) else np.full(space.shape, 2)
        start = space.start if isinstance(space, MultiDiscrete) else 0
        self.choices += sizes.ravel().tolist()
        columns = slice(first, len(self.choices))
        return lambda flat: (flat[self.continuous :][columns].reshape(space.shape) + start).astype(
            space.dtype
        )


def describe(space: Space[Any]) -> State:
    """A space as arrays and plain values, so that a snapshot's policy needs no environment."""
    if isinstance(space, Dict):
        return {"kind": "Dict", "parts": [[key, describe(child)] for key, child in space.spaces.items()]}
    if isinstance(space, Tuple):
        return {"kind": "Tuple", "parts": [describe(child) for child in space.spaces]}
    if isinstance(space, Box):
        return {"kind": "Box", "low": space.low, "high": space.high}
    if isinstance(space, MultiDiscrete):
        return {"kind": "MultiDiscrete", "sizes": space.nvec, "start": space.start}
    if isinstance(space, MultiBinary):
        return {"kind": "MultiBinary", "shape": list(space.shape)}
    assert isinstance(space, Discrete)
    return {"kind": "Discrete", "size": int(space.n), "start": int(space.start)}


def rebuild(description: State) -> Space[Any]:
    match description:
        case {"kind": "Dict", "parts": parts}:
            return Dict([(key, rebuild(child)) for key, child in parts])
        case {"kind": "Tuple", "parts": parts}:
            return Tuple([rebuild(child) for child in parts])
        case {"kind": "Box", "low": low, "high": high}:
            return Box(low, high, dtype=low.dtype)
        case {"kind": "MultiDiscrete", "sizes": sizes, "start": start}:
            return MultiDiscrete(sizes, dtype=sizes.dtype, start=start)
        case {"kind": "MultiBinary", "shape": shape}:
            return MultiBinary(shape)
    return Discrete(description["size"], start=description["start"])
