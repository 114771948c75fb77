"""A recorded episode, in the environment's own spaces, and the checks that it must pass."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple

from rlcore.core.protocols import Array
from rlcore.envs.spaces import box_scale


class EpisodeData(NamedTuple):
    """Arrays with a row for each step, nested as their space is. There is one more observation."""

    observations: Any
    actions: Any
    rewards: Array
    terminations: Array
    truncations: Array
    seed: int | None = None
    tags: dict[str, Any] = {}
    """`policy_sha256`, `evaluation`, and on a server `user` and `actor`."""
    infos: Any = None


def columns(space: Space[Any], batch: Any, name: str = "") -> Iterator[tuple[str, Space[Any], Array]]:
    """Each leaf of the space, with its name and its array."""
    if isinstance(space, Dict | Tuple):
        for key, part in space.spaces.items() if isinstance(space, Dict) else enumerate(space.spaces):
            yield from columns(part, batch[key], f"{name}.{key}")
    else:
        yield name, space, np.asarray(batch)


def invalid_reason(
    episode: EpisodeData, observation_space: Space[Any], action_space: Space[Any]
) -> str | None:
    """Why it cannot be learned from, if it cannot. A continuous value may pass its bounds."""
    if not (steps := len(episode.rewards)):
        return "it has no step"
    flags = Box(0, 1, ())
    parts = {
        "observations": (observation_space, steps + 1),
        "actions": (action_space, steps),
        **dict.fromkeys(("rewards", "terminations", "truncations"), (flags, steps)),
    }
    for part, (space, rows) in parts.items():
        for name, leaf, values in columns(space, getattr(episode, part), part):
            if reason := _invalid_column(leaf, values, rows):
                return f"its {name} {reason}"
    if np.any(episode.terminations[:-1]) or np.any(episode.truncations[:-1]):
        return "it goes on after its end"
    return None


def _invalid_column(leaf: Space[Any], values: Array, rows: int) -> str | None:
    if values.shape != (expected := (rows, *(leaf.shape or ()))):
        return f"have the shape {values.shape}, and should have {expected}"
    if values.dtype.kind not in "biuf":
        return "are not numbers"
    with np.errstate(over="ignore"):
        if values.dtype.kind == "f" and not np.isfinite(values.astype(np.float32)).all():
            return "hold NaN or infinity"
    if isinstance(leaf, Box):
        if leaf.dtype != np.uint8 or values.dtype == np.uint8:
            return None
        first, count = 0, 256
    else:
        first, count = getattr(leaf, "start", 0), _sizes(leaf)
    if ((values < first) | (values >= first + count) | (values != np.rint(values))).any():
        return f"hold a value outside {leaf}"
    return None


def _sizes(leaf: Any) -> Any:
    return leaf.n if isinstance(leaf, Discrete) else leaf.nvec if isinstance(leaf, MultiDiscrete) else 2


def flat_observations(space: Space[Any], batch: Any) -> Array:
    """As `flatten_observation`, for many at once."""
    pieces = []
    for _, leaf, values in columns(space, batch):
        if isinstance(leaf, Discrete | MultiDiscrete):
            indices = (values - leaf.start).reshape(len(values), -1).T
            pieces += [
                index[:, None] == np.arange(size)
                for index, size in zip(indices, np.ravel(_sizes(leaf)), strict=True)
            ]
        else:
            pieces.append(values.reshape(len(values), -1))
    return np.concatenate(pieces, axis=1, dtype=np.float32)


def flat_actions(space: Space[Any], batch: Any) -> Array:
    """The reverse of `ActionCodec.decode`, for many at once."""
    continuous, choices = [], []
    for _, leaf, values in columns(space, batch):
        if isinstance(leaf, Box):
            centre, radius, low, high, _ = box_scale(leaf)
            within = values.reshape(len(values), -1).clip(low, high)
            continuous.append((within - centre) / np.where(radius, radius, 1))
        else:
            choices.append((values - getattr(leaf, "start", 0)).reshape(len(values), -1))
    return np.concatenate([*continuous, *choices], axis=1, dtype=np.float32)
