"""Finds the images in an observation space, and which convolutional network can read them."""

import math
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, flatdim

from rlcore.envs.spaces import format_space, leaves

# The Nature network's three layers leave nothing of a smaller side. IMPALA's halve it three times.
SMALLEST_SIDE = {"nature_cnn": 36, "sb3_cnn": 36, "impala_cnn": 8, "small_cnn": 3, "drq_cnn": 15}
# Stable-Baselines3's NatureCNN ends in a linear layer, by default of this width.
SB3_FEATURES = 512


class Image(NamedTuple):
    """Its axes as `(before, height, width, after)`. Channels and stacked frames lie on the outer two."""

    before: int
    height: int
    width: int
    after: int


def image_in(leaf: Space[Any], encoder: str) -> Image | None:
    """The shortest of the last three axes is taken for the channels, as in Stable-Baselines3."""
    if not isinstance(leaf, Box) or len(leaf.shape) < 2:
        return None
    channels_last = len(leaf.shape) > 2 and leaf.shape[-1] < min(leaf.shape[-3:-1])
    # A small grid may have more channels than cells on a side.
    channels_last |= encoder == "small_cnn" and len(leaf.shape) > 2 and leaf.shape[-3] == leaf.shape[-2]
    *before, height, width, after = leaf.shape if channels_last else (*leaf.shape, 1)
    large = min(height, width) >= SMALLEST_SIDE[encoder]
    return Image(math.prod(before), height, width, after) if large else None


def pictures_in(space: Space[Any]) -> list[Image | None]:
    """For each leaf of the space, its image, if it is one of bytes."""
    return [image_in(leaf, "drq_cnn") if leaf.dtype == np.uint8 else None for leaf in leaves(space)]


def chosen_encoder(encoder: str, space: Space[Any]) -> str:
    """The name that `params.encoder` comes to on this space: never `auto`, and `mlp` for none."""
    if encoder != "auto":
        return encoder
    has_image = any(leaf.dtype == np.uint8 and image_in(leaf, "nature_cnn") for leaf in leaves(space))
    return "nature_cnn" if has_image else "mlp"


def nature_features(image: Image) -> int:
    return 64 * math.prod((side - 28) // 8 for side in (image.height, image.width))


def feature_count(encoder: str, space: Space[Any]) -> int:
    """How many numbers the convolutions hand to the fully connected layers, without building it."""
    count = 0
    for leaf in leaves(space):
        image = image_in(leaf, encoder) if encoder in SMALLEST_SIDE else None
        if image is None:
            count += flatdim(leaf)
        elif encoder in ("nature_cnn", "sb3_cnn"):
            count += nature_features(image)
        elif encoder == "small_cnn":
            count += 16 * (image.height - 2) * (image.width - 2)
        elif encoder == "drq_cnn":
            count += 32 * math.prod((side - 1) // 2 - 6 for side in (image.height, image.width))
        else:
            count += 32 * math.prod(math.ceil(side / 8) for side in (image.height, image.width))
    return count


def convolution_problem(encoder: str, space: Space[Any]) -> str | None:
    if encoder not in SMALLEST_SIDE or any(image_in(leaf, encoder) for leaf in leaves(space)):
        return None
    side = SMALLEST_SIDE[encoder]
    return (
        f"{encoder} needs an image of at least {side} by {side}, and {format_space(space)} has none. Use mlp."
    )
