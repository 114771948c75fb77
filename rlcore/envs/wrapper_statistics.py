"""The running statistics of wrappers such as NormalizeObservation, for use outside training.

Gymnasium's wrappers of this kind have an `update_running_mean` switch. Any wrapper with one counts.
"""

from typing import Any

import gymnasium as gym

from rlcore.core.protocols import State
from rlcore.envs.layers import WRAPPERS, AnyEnv, named_layers
from rlcore.envs.plain_state import nodes
from rlcore.envs.plain_state.capture import Capture
from rlcore.envs.plain_state.patch import patch

SWITCH = "update_running_mean"


def normalizers(env: AnyEnv) -> dict[str, Any]:
    return {
        name: layer
        for name, layer in named_layers(env).items()
        if isinstance(layer, WRAPPERS) and hasattr(layer, SWITCH)
    }


def save(env: AnyEnv) -> State:
    return {name: nodes.pack(Capture({name: layer}).tree) for name, layer in normalizers(env).items()}


def load(env: AnyEnv, statistics: State, frozen: bool) -> None:
    """A wrapper with none saved goes on as it is."""
    for name, layer in normalizers(env).items():
        if name in statistics:
            now, saved = Capture({name: layer}), nodes.unpack(statistics[name])
            if isinstance(layer, gym.vector.VectorWrapper):
                saved[name][2] |= _per_environment(saved[name][2], now.tree[name][2])
            patch(now, saved)
            if frozen:
                setattr(layer, SWITCH, False)


def _per_environment(saved: nodes.Tree, now: nodes.Tree) -> nodes.Tree:
    """What a vector wrapper keeps as it is: the arrays that have another shape in a batch of another size."""
    arrays = [
        name
        for name in saved.keys() & now.keys()
        if nodes.kind(saved[name]) == nodes.ARRAY == nodes.kind(now[name])
    ]
    return {name: now[name] for name in arrays if saved[name][2][0] != now[name][2][0]}


def moments(statistics: State) -> dict[str, dict[str, list[float]]]:
    """The mean and variance of each wrapper that keeps them as NormalizeObservation does."""
    found = {}
    for name, packed in statistics.items():
        if running := nodes.members(nodes.unpack(packed)[name]).get("obs_rms"):
            parts = nodes.members(running)
            found[name] = {key: nodes.to_array(parts[key]).tolist() for key in ("mean", "var")}
    return found
