"""Converts between an environment's torch tensors and NumPy."""

import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium.vector import VectorWrapper

from rlcore.envs.plain_state.members import torch_type


def _converted(value: Any, kind: Any, convert: Callable[[Any], Any]) -> Any:
    if isinstance(value, kind):
        return convert(value)
    if isinstance(value, Mapping):
        return {key: _converted(item, kind, convert) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return tuple(_converted(item, kind, convert) for item in value)
    return value


def to_numpy(value: Any) -> Any:
    """Also within dictionaries and tuples."""
    return _converted(value, torch_type("Tensor"), lambda tensor: tensor.detach().cpu().numpy())


class TensorsToNumpy(VectorWrapper[Any, Any, Any, Any, Any]):
    """If observations are tensors, actions become tensors on their device. Otherwise it changes nothing."""

    _device: str | None = None

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        result = self.env.reset(seed=seed, options=self._to_tensors(options) if self._device else options)
        devices: list[str] = []
        _converted(result[0], torch_type("Tensor"), lambda tensor: devices.append(str(tensor.device)))
        self._device = next(iter(devices), None)
        return to_numpy(result)

    def step(self, actions: Any) -> Any:
        return to_numpy(self.env.step(self._to_tensors(actions))) if self._device else self.env.step(actions)

    def _to_tensors(self, value: Any) -> Any:
        return _converted(
            value, np.ndarray, lambda array: sys.modules["torch"].tensor(array, device=self._device)
        )
