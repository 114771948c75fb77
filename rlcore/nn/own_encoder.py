"""A user's encoder (features extractor), fed as Stable-Baselines3 feeds one, from flat observations."""

import math
from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from gymnasium import Space
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple, flatdim
from torch import Tensor, nn

from rlcore.core import references
from rlcore.core.errors import spec_error
from rlcore.envs.spaces import leaves

FIELD = "params.encoder"
# Unlike any likely width, so that an output with its axes swapped shows.
TRIAL_ROWS = 3


def _is_image(leaf: Space[Any]) -> bool:
    """Stable-Baselines3's rule, with stacked frames as well."""
    is_bytes = isinstance(leaf, Box) and leaf.dtype == np.uint8 and len(leaf.shape) >= 3
    return isinstance(leaf, Box) and is_bytes and not leaf.low.any() and bool((leaf.high == 255).all())


def _has_channels_last(shape: tuple[int, ...]) -> bool:
    return shape[-3] > min(shape[-2:])


def channels_first(space: Space[Any]) -> Space[Any]:
    """With each image as (channels, height, width). Stacked frames become channels."""
    if isinstance(space, Dict):
        return Dict([(key, channels_first(part)) for key, part in space.spaces.items()])
    if isinstance(space, Tuple):
        return Tuple(map(channels_first, space.spaces))
    if not (space.shape and _is_image(space)):
        return deepcopy(space)
    sides = space.shape[-3:-1] if _has_channels_last(space.shape) else space.shape[-2:]
    return Box(0, 255, (math.prod(space.shape) // math.prod(sides), *sides), np.uint8)


class OwnEncoder(nn.Module):
    """Further columns after the observation pass through, as they do in `Encoder`."""

    def __init__(self, space: Space[Any], reference: str, args: Mapping[str, Any], normalized: bool) -> None:
        super().__init__()
        self._space, self._scale = space, 1.0 if normalized else 255.0
        self._sizes = [flatdim(leaf) for leaf in leaves(space)]
        self._images = list(map(_is_image, leaves(space)))
        make = references.load(reference, FIELD)
        with references.reporting_errors(FIELD, f"{reference} cannot be built"):
            self.module = make(channels_first(space), **deepcopy(args))
        if not isinstance(self.module, nn.Module):
            raise spec_error(FIELD, f"{reference} must be a torch.nn.Module, and is not.")
        self.eval()
        with references.reporting_errors(FIELD, f"{reference} fails on a batch"), torch.no_grad():
            output = self._encode(torch.zeros(TRIAL_ROWS, sum(self._sizes)).split(self._sizes, dim=1))
        if fault := _fault(output, getattr(self.module, "features_dim", None)):
            message = f"For {TRIAL_ROWS} observations, {reference} gives {fault}."
            raise references.wrong_result(FIELD, self.module.forward, message)
        self.features: int = output.shape[1]

    def forward(self, flat: Tensor) -> Tensor:
        *parts, rest = flat.split([*self._sizes, flat.shape[1] - sum(self._sizes)], dim=1)
        return torch.cat([self._encode(parts), rest], dim=1)

    def _encode(self, parts: Any) -> Any:
        return self.module(self._unflatten(self._space, zip(parts, self._images, strict=True)))

    def _unflatten(self, space: Space[Any], parts: Iterator[tuple[Tensor, bool]]) -> Any:
        if isinstance(space, Dict):
            return {key: self._unflatten(part, parts) for key, part in space.spaces.items()}
        if isinstance(space, Tuple):
            return tuple(self._unflatten(part, parts) for part in space.spaces)
        columns, is_image = next(parts)
        # A copy, so that a layer that works in place cannot change the minibatch.
        values, shape = columns.to(torch.float32, copy=True), space.shape or ()
        if not isinstance(space, Discrete | MultiDiscrete):
            values = values.reshape(-1, *shape)
        if is_image:
            values = values.movedim(-1, -3) if _has_channels_last(shape) else values
            return (values.flatten(1, -3) / self._scale).contiguous()
        return values


def _fault(output: object, declared: object) -> str:
    needed = f"where features shaped ({TRIAL_ROWS}, any number) are needed"
    if not isinstance(output, Tensor):
        return f"a {type(output).__name__}, {needed}"
    if output.ndim != 2 or len(output) != TRIAL_ROWS:
        return f"the shape {tuple(output.shape)}, {needed}"
    if output.dtype != torch.float32:
        return f"{output.dtype}, where float32 is needed"
    if declared not in (None, output.shape[1]):
        return f"{output.shape[1]} features, but its features_dim is {declared}"
    return ""
