"""Encoders (features extractors): CNNs that turn the images in a flat observation into features."""

from typing import Any

import numpy as np
import torch
from gymnasium import Space
from gymnasium.spaces import flatdim
from torch import Tensor, nn

from rlcore.envs.images import SB3_FEATURES, Image, image_in, nature_features
from rlcore.envs.spaces import leaves
from rlcore.nn.networks import orthogonal_init

FEW_FRAMES = 4


def nature_cnn(channels: int) -> nn.Sequential:
    """Mnih et al. 2015."""
    return nn.Sequential(
        *(nn.Conv2d(channels, 32, 8, stride=4), nn.ReLU()),
        *(nn.Conv2d(32, 64, 4, stride=2), nn.ReLU()),
        *(nn.Conv2d(64, 64, 3), nn.ReLU()),
    )


class ResidualBlock(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first, self.second = (nn.Conv2d(channels, channels, 3, padding=1) for _ in range(2))

    def forward(self, maps: Tensor) -> Tensor:
        residual: Tensor = self.second(self.first(maps.relu()).relu())
        return maps + residual


def impala_cnn(channels: int) -> nn.Sequential:
    """The 15 layers of Espeholt et al. 2018."""
    layers: list[nn.Module] = []
    for in_channels, out_channels in ((channels, 16), (16, 32), (32, 32)):
        pool = nn.MaxPool2d(3, stride=2, padding=1)
        layers += [
            nn.Conv2d(in_channels, out_channels, 3, padding=1),
            pool,
            ResidualBlock(out_channels),
            ResidualBlock(out_channels),
        ]
    return nn.Sequential(*layers, nn.ReLU())


def small_cnn(channels: int) -> nn.Sequential:
    """MinAtar's (Young and Tian 2019), for grids of flags or codes."""
    return nn.Sequential(nn.Conv2d(channels, 16, 3), nn.ReLU())


class Centre(nn.Module):
    def forward(self, pixels: Tensor) -> Tensor:
        return pixels - 0.5


def drq_cnn(channels: int) -> nn.Sequential:
    """Yarats et al. 2022, with their orthogonal initialization."""
    convolutions = [nn.Conv2d(channels, 32, 3, stride=2), *(nn.Conv2d(32, 32, 3) for _ in range(3))]
    layers = nn.Sequential(Centre(), *(layer for one in convolutions for layer in (one, nn.ReLU())))
    return orthogonal_init(layers, output_gain=2**0.5)


_CONVOLUTIONS = {
    "nature_cnn": nature_cnn,
    "sb3_cnn": nature_cnn,
    "impala_cnn": impala_cnn,
    "small_cnn": small_cnn,
    "drq_cnn": drq_cnn,
}


class ImageEncoder(nn.Module):
    def __init__(self, image: Image, encoder: str, scale: float, features_dim: int) -> None:
        super().__init__()
        self._image, self._scale = image, scale
        self.layers = _CONVOLUTIONS[encoder](image.before * image.after)
        self.head = nn.Sequential()
        if encoder == "sb3_cnn":
            self.head.extend([nn.Linear(nature_features(image), features_dim), nn.ReLU()])

    def forward(self, columns: Tensor) -> Tensor:
        # Bytes become floats here. Channels go last in memory, where convolutions are quickest.
        frames = (columns * self._scale).unflatten(1, self._image)
        # Compiled, joining a few frames is twice as fast as transposing them.
        is_few = self._image.before <= FEW_FRAMES
        planes = torch.cat(frames.unbind(1), dim=3) if is_few else frames.permute(0, 2, 3, 1, 4).flatten(3)
        maps: Tensor = self.layers(planes.contiguous().permute(0, 3, 1, 2))
        features: Tensor = self.head(maps.permute(0, 2, 3, 1).flatten(1))
        return features


class Encoder(nn.Module):
    """Each image gets a network. Other columns pass through, also those that follow the observation."""

    def __init__(
        self, space: Space[Any], encoder: str, normalized: bool, features_dim: int = SB3_FEATURES
    ) -> None:
        super().__init__()
        self._sizes = [flatdim(leaf) for leaf in leaves(space)]
        self.readers = nn.ModuleList()
        for leaf in leaves(space):
            image = image_in(leaf, encoder)
            is_pixels = leaf.dtype == np.uint8 and encoder != "small_cnn"
            scale = 1 / 255 if is_pixels and not normalized else 1.0
            self.readers.append(ImageEncoder(image, encoder, scale, features_dim) if image else nn.Identity())
        with torch.no_grad():
            self.features: int = self(torch.zeros(1, sum(self._sizes))).shape[1]

    def forward(self, flat: Tensor) -> Tensor:
        *parts, rest = flat.split([*self._sizes, flat.shape[1] - sum(self._sizes)], dim=1)
        return torch.cat(
            [*(encode(part) for encode, part in zip(self.readers, parts, strict=True)), rest], dim=1
        )
