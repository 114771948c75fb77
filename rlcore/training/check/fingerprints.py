"""Finds the attributes in which two objects differ, to name the state that a snapshot misses."""

import random
import re
import types
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch

MAX_DEPTH = 8
NAMED = 4
_PLAIN = (bool, int, float, str, bytes, np.generic, type(None))
_OPAQUE = (type, types.ModuleType, types.FunctionType, types.MethodType)
_OURS = __name__.partition(".")[0]

Fingerprint = dict[str, Any]


def fingerprint(thing: object) -> Fingerprint:
    """A copy of its attributes' values, by their paths from `self`."""
    return {
        path: leaf
        for name, value in vars(thing).items()
        for path, leaf in _leaves(value, f"self.{name}", {id(thing)}, MAX_DEPTH)
    }


def differing(ours: Fingerprint, theirs: Fingerprint) -> str:
    """Such as `self.epsilon (0.3, not 1.0)`. Empty if they agree."""
    named: dict[str, str] = {}
    for path in ours | theirs:
        if (one := ours.get(path)) != (other := theirs.get(path)):
            # One for each attribute, as an optimizer alone has dozens of values.
            attribute = "self." + re.split(r"[.\[]", path)[1]
            brief = path == attribute and isinstance(one, int | float) and isinstance(other, int | float)
            named.setdefault(attribute, f"{path} ({other:.6g}, not {one:.6g})" if brief else attribute)
    return ", ".join(list(named.values())[:NAMED])


def _leaves(thing: Any, path: str, seen: set[int], depth: int) -> Iterator[tuple[str, Any]]:
    if isinstance(thing, _PLAIN):
        yield path, thing if thing == thing else "NaN"
    elif isinstance(thing, torch.Tensor):
        yield path, hash(thing.detach().cpu().float().numpy().tobytes()).to_bytes(8, signed=True)
    elif isinstance(thing, np.ndarray):
        yield path, hash(thing.tobytes()).to_bytes(8, signed=True)
    elif isinstance(thing, np.random.Generator):
        yield path, repr(thing.bit_generator.state)
    elif isinstance(thing, random.Random):
        yield path, thing.getstate()
    elif isinstance(thing, np.random.RandomState | torch.Generator):
        yield from _leaves(thing.get_state(), path, seen, depth)
    elif depth and id(thing) not in seen and not isinstance(thing, _OPAQUE):
        seen.add(id(thing))
        for suffix, part in _parts(thing):
            yield from _leaves(part, path + suffix, seen, depth - 1)
        seen.discard(id(thing))


def _parts(thing: Any) -> Iterator[tuple[str, Any]]:
    ours = type(thing).__module__.partition(".")[0] == _OURS
    if isinstance(thing, Mapping):
        yield from ((f"[{key!r}]", value) for key, value in thing.items() if isinstance(key, _PLAIN))
    elif isinstance(thing, list | tuple | deque):
        yield from ((f"[{index}]", value) for index, value in enumerate(thing))
    elif isinstance(thing, set | frozenset):
        yield "", repr(sorted(map(repr, thing)))
    elif hasattr(thing, "state_dict") and (
        ours or isinstance(thing, torch.nn.Module | torch.optim.Optimizer)
    ):
        # Their own fields are caches and scratch space.
        yield "", thing.state_dict()
    elif not ours:
        yield from ((f".{name}", value) for name, value in getattr(thing, "__dict__", {}).items())
