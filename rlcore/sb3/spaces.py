"""Checks that a model fits an environment, and maps its inputs and outputs onto ours."""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, MultiBinary, Space
from torch import Tensor

from rlcore.core.errors import SnapshotError
from rlcore.core.protocols import Array
from rlcore.envs.images import image_in
from rlcore.envs.spaces import box_scale, format_space
from rlcore.sb3.architecture import CNN_LAYERS, Layer

_NUMBER = re.compile(r"-?(?:inf|[\d.]+(?:e[+-]?\d+)?)")


def _kind(saved: Mapping[str, Any]) -> str:
    return str(saved.get(":type:")).rstrip("'>").rpartition(".")[2][:40]


def _shape(saved: Mapping[str, Any]) -> tuple[int, ...]:
    return tuple(saved.get("_shape", saved.get("shape")) or ())


def _bounds(saved: Mapping[str, Any], name: str) -> Array:
    """From the array as it prints."""
    return np.array([float(text) for text in _NUMBER.findall(str(saved.get(name))) if text != "..."])


def column_order(saved: Mapping[str, Any], space: Space[Any]) -> Array | None:
    """For each number of its observation, the column of ours. None if the columns are the same."""
    theirs, ours = _shape(saved), space.shape or ()
    if _kind(saved) == type(space).__name__:
        # It puts an image's channels first, and stacks frames along the channels or along a vector.
        if theirs == ours or (len(ours) == 2 and theirs == (math.prod(ours),)):
            return None
        if len(ours) >= 3 and theirs == (math.prod(ours[:-3]) * ours[-1], *ours[-3:-1]):
            return np.moveaxis(np.arange(math.prod(ours)).reshape(ours), -1, -3).ravel()
        if len(ours) == 4 and theirs == (ours[0] * ours[1], *ours[2:]):
            return None
    frames, rest = divmod(math.prod(theirs), math.prod(ours))
    hint = f"give frame_stack: {frames}" if frames > 1 and not rest else "give the same wrappers and env_args"
    raise SnapshotError(
        f"It takes observations of {_kind(saved)}{theirs}, and the environment has {format_space(space)}. "
        f"Name the environment that it was trained on, and {hint}."
    )


def check_actions(saved: Mapping[str, Any], space: Space[Any]) -> None:
    fits = _kind(saved) == type(space).__name__ and _shape(saved) == space.shape
    described = f"{_kind(saved)}{_shape(saved)}"
    if fits and isinstance(space, Box):
        low, high = _bounds(saved, "low"), _bounds(saved, "high")
        described += f" from {low.min():g} to {high.max():g}"
        # A long array prints only in part.
        fits = low.size != space.low.size or np.allclose([low, high], [space.low.ravel(), space.high.ravel()])
    if not fits:
        raise SnapshotError(
            f"It gives actions of {described}, and the environment takes {format_space(space)}. "
            "Name the environment that it was trained on, with the same wrappers."
        )


def divides_by_255(saved: Mapping[str, Any], arguments: Mapping[str, Any]) -> bool:
    """It does so for an image of bytes, whatever its policy."""
    if not (
        len(_shape(saved)) == 3 and saved.get("dtype") == "uint8" and arguments.get("normalize_images", True)
    ):
        return False
    return bool((_bounds(saved, "low") == 0).all() and (_bounds(saved, "high") == 255).all())


def with_our_inputs(layers: list[Layer], space: Space[Any], order: Array | None, scale: float) -> list[Layer]:
    first, *rest = layers
    if first.weight.ndim == 2:
        weight, size = first.weight.clone(), math.prod(space.shape or ())
        if order is not None:
            weight[:, torch.from_numpy(order)] = first.weight[:, :size]
        # Further columns are a critic's actions.
        weight[:, :size] *= scale
        return [Layer(weight, first.bias), *rest]
    if not (image := image_in(space, "sb3_cnn")) or image.before * image.after != first.weight.shape[1]:
        raise SnapshotError(f"Its CNN does not fit the images of {format_space(space)}.")
    layers = [Layer(first.weight * scale * (255 if space.dtype == np.uint8 else 1), first.bias), *rest]
    # We flatten the last maps with their channels last.
    channels, (weight, bias) = len(layers[CNN_LAYERS - 2].bias), layers[CNN_LAYERS - 1]
    layers[CNN_LAYERS - 1] = Layer(weight.unflatten(1, (channels, -1)).transpose(1, 2).flatten(1), bias)
    return layers


def with_our_actions(head: Layer, log_std: Tensor | None, space: Space[Any]) -> tuple[Layer, Tensor | None]:
    """For PPO and A2C, which give an action as it is, where ours is scaled from -1 to 1."""
    if isinstance(space, MultiBinary):
        # One logit for each bit, where we have one for each of its two values.
        weight, bias = (torch.stack([torch.zeros_like(part), part], dim=1).flatten(0, 1) for part in head)
        return Layer(weight, bias), None
    if not (isinstance(space, Box) and log_std is not None):
        return head, None
    centre, radius = (torch.tensor(part, dtype=torch.float32) for part in box_scale(space)[:2])
    radius = radius.where(radius > 0, 1)
    return Layer(head.weight / radius[:, None], (head.bias - centre) / radius), log_std - radius.log()
