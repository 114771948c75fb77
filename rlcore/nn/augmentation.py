"""Data augmentation of the images in flat observations."""

from typing import Any

import torch
from gymnasium import Space
from gymnasium.spaces import flatdim
from torch import Tensor

from rlcore.envs.images import Image, pictures_in
from rlcore.envs.spaces import leaves


class ImageShift:
    """Call it on flat observations and a (down, right) shift for each. Edge pixels fill what it uncovers.

    All the frames of a stack move together. What is no image of bytes passes through.
    """

    def __init__(self, space: Space[Any]) -> None:
        self._sizes, self._images = [flatdim(leaf) for leaf in leaves(space)], pictures_in(space)

    def __call__(self, observation: Tensor, shift: Tensor) -> Tensor:
        parts = zip(observation.split(self._sizes, dim=1), self._images, strict=True)
        return torch.cat(
            [_shifted(part, image, shift.long()) if image else part for part, image in parts], dim=1
        )


def _shifted(columns: Tensor, image: Image, shift: Tensor) -> Tensor:
    frames: Tensor = columns.unflatten(1, image)
    rows, across = (
        (torch.arange(side, device=shift.device) - shift[:, axis, None]).clamp(0, side - 1)
        for axis, side in enumerate((image.height, image.width))
    )
    frames = frames.gather(2, rows[:, None, :, None, None].expand_as(frames))
    return frames.gather(3, across[:, None, None, :, None].expand_as(frames)).flatten(1)
