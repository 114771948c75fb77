"""Spaces as short, strict JSON, and whether data from one space fits another."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

from rlcore.core.protocols import Array

MAX_SPACE_SIZE = 2**24


class EnvSpaces(NamedTuple):
    observation_space: dict[str, Any]
    action_space: dict[str, Any]

    @classmethod
    def of(cls, holder: Any) -> Self:
        """Of anything with an `observation_space` and an `action_space`."""
        return cls(to_json(holder.observation_space), to_json(holder.action_space))

    def mismatch(self, other: "EnvSpaces", name: str, other_name: str) -> str | None:
        """Kinds and shapes must agree. Bounds need not, as they change between versions of a simulator."""
        for role, space, other_space in zip(("observations", "actions"), self, other, strict=True):
            if summarize_space(space) != summarize_space(other_space):
                summary, other_summary = summarize_space(space), summarize_space(other_space)
                return f"{name} has {role} of {summary}, but {other_name} has {other_summary}."
        return None


def summarize_space(space: dict[str, Any]) -> str:
    match space:
        case {"kind": "Dict", "parts": parts}:
            named = sorted(f"{key}: {summarize_space(part)}" for key, part in parts)
            return f"Dict({', '.join(named)})"
        case {"kind": "Tuple", "parts": parts}:
            return f"Tuple({', '.join(map(summarize_space, parts))})"
        case {"kind": "Discrete" | "MultiDiscrete" as kind, "sizes": sizes, "start": start}:
            return f"{kind}({sizes}{f', start={start}' * bool(np.any(start))})"
    bytes_ = " of bytes" * (space.get("dtype") == "uint8")
    return f"{space['kind']}({', '.join(map(str, space['shape']))}){bytes_}"


def space_in_words(space: dict[str, Any]) -> str:
    match space:
        case {"kind": "Dict", "parts": parts}:
            return "; ".join(f"{key}: {space_in_words(part)}" for key, part in parts)
        case {"kind": "Tuple", "parts": parts}:
            return "; ".join(map(space_in_words, parts))
        case {"kind": "Discrete", "sizes": size}:
            return f"one of {size:,}"
        case {"kind": "MultiDiscrete", "sizes": sizes}:
            return f"{np.size(sizes):,} choices, each among up to {np.max(sizes):,}"
        case {"kind": "Box" | "MultiBinary" as kind, "shape": shape}:
            noun = "flag" if kind == "MultiBinary" else "byte" if space["dtype"] == "uint8" else "number"
            size = f"{' by '.join(map(str, shape)) or 1} {noun}{'s' * (math.prod(shape) != 1)}"
            ends = [*space.get("low", ()), *space.get("high", ())]
            has_one_range = (
                noun == "number" and len(ends) == 2 and not any(isinstance(end, str) for end in ends)
            )
            return f"{size} from {ends[0]:.3g} to {ends[1]:.3g}" if has_one_range else size
    return str(space["kind"])


def to_json(space: Space[Any]) -> dict[str, Any]:
    match space:
        case Dict():
            return {"kind": "Dict", "parts": [[key, to_json(part)] for key, part in space.spaces.items()]}
        case Tuple():
            return {"kind": "Tuple", "parts": [to_json(part) for part in space.spaces]}
        case Box():
            bounds = {"low": _bound(space.low), "high": _bound(space.high)}
            return {"kind": "Box", "shape": list(space.shape), "dtype": str(space.dtype)} | bounds
        case MultiBinary():
            return {"kind": "MultiBinary", "shape": list(space.shape)}
        case MultiDiscrete():
            return {"kind": "MultiDiscrete", "sizes": space.nvec.tolist(), "start": space.start.tolist()}
        case Discrete():
            return {"kind": "Discrete", "sizes": int(space.n), "start": int(space.start)}
    return {"kind": type(space).__name__, "shape": []}


def _bound(values: Array) -> list[Any]:
    """One number where all are the same. JSON has no infinity, so that is text."""
    kept = values.flat[:1] if (values == values.flat[:1]).all() else values.ravel()
    return [bound if math.isfinite(bound) else str(bound) for bound in kept.tolist()]


def from_json(space: dict[str, Any]) -> Space[Any]:
    if max(math.prod(space.get("shape", ())), np.sum(space.get("sizes", 0))) > MAX_SPACE_SIZE:
        raise ValueError(f"A space may hold {MAX_SPACE_SIZE:,} numbers at most.")
    match space:
        case {"kind": "Dict", "parts": parts}:
            return Dict([(key, from_json(part)) for key, part in parts])
        case {"kind": "Tuple", "parts": parts}:
            return Tuple(map(from_json, parts))
        case {"kind": "Box", "shape": shape, "dtype": dtype, "low": low, "high": high}:
            low, high = (np.resize(np.array(bound, object).astype(dtype), shape) for bound in (low, high))
            return Box(low, high, dtype=dtype)
        case {"kind": "MultiBinary", "shape": shape}:
            return MultiBinary(shape[0] if len(shape) == 1 else shape)
        case {"kind": "MultiDiscrete", "sizes": sizes, "start": start}:
            return MultiDiscrete(sizes, start=start)
        case {"kind": "Discrete", "sizes": size, "start": start}:
            return Discrete(size, start=start)
    raise ValueError(f"No algorithm can handle a space of the kind {space['kind']}.")
