"""Action masks for a batch of environments."""

from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Dict
from gymnasium.vector import VectorWrapper

from rlcore.core.errors import StepError
from rlcore.core.protocols import Array
from rlcore.envs.action_masks import KEY, METHOD, MaskReader
from rlcore.envs.batched import traits
from rlcore.envs.batched.tensors import to_numpy
from rlcore.envs.layers import layers
from rlcore.envs.spaces import ActionCodec


class BatchedMaskInInfo(VectorWrapper[Any, Any, Any, Any, Any]):
    """Puts masks from an `action_masks()` method, or from a Dict observation, in `info["action_mask"]`."""

    def __init__(self, env: traits.Batched) -> None:
        super().__init__(env)
        space = env.single_observation_space
        self._in_observation = isinstance(space, Dict) and KEY in space.spaces
        self._owner = next((layer for layer in layers(env) if callable(getattr(layer, METHOD, None))), None)
        with traits.sub_environment(env) as plain:
            self._in_each = bool(plain and plain.has_wrapper_attr(METHOD))

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        observation, info = self.env.reset(seed=seed, options=options)
        return observation, self._with_masks(observation, info)

    def step(self, actions: Any) -> Any:
        observation, *rest, info = self.env.step(actions)
        return observation, *rest, self._with_masks(observation, info)

    def _with_masks(self, observation: Any, info: dict[str, Any]) -> dict[str, Any]:
        if self._owner:
            masks = to_numpy(getattr(self._owner, METHOD)())
        elif self._in_each:
            masks = self.env.unwrapped.call(METHOD)  # type: ignore[attr-defined]
        elif self._in_observation:
            masks = observation[KEY]
        else:
            return info
        return {**info, KEY: masks, f"_{KEY}": np.ones(self.num_envs, bool)}


class BatchedMaskReader:
    def __init__(self, action_space: Space[Any]) -> None:
        self._one, choices = MaskReader(action_space), ActionCodec(action_space).choices
        self.size, self._starts = sum(choices), np.cumsum(choices) - choices

    def legal(self, info: dict[str, Any], rows: Array, over: Array) -> Array:
        """The masks of these rows. One whose episode is `over` needs none, and then has all legal."""
        masks = np.zeros((len(rows), self.size), bool)
        given = info.get(f"_{KEY}", np.full(len(over), KEY in info))[rows]
        if not (given | over[rows]).all():
            raise StepError("no action mask, though it gave one at its first reset")
        if given.any():
            masks[given] = self._flags(info[KEY], rows[given])
        none_legal = ~np.logical_or.reduceat(masks, self._starts, axis=1).all(axis=1)
        for mask in masks[none_legal & ~over[rows]]:
            self._one.legal(mask)
        masks[none_legal] = True
        return masks

    def _flags(self, batch: Any, rows: Array) -> Array:
        if isinstance(batch, np.ndarray) and batch.dtype.kind in "biuf":
            flags = batch[rows].reshape(len(rows), -1)
            if flags.shape[1] == self.size and (flags == (flags != 0)).all():
                return flags
        # One by one, which also names what is wrong with one.
        return np.array([self._one.flat(batch[row]) for row in rows])
