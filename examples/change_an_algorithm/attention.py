"""An encoder in which each number of an observation is a token, and the tokens attend to each other."""

import torch
from gymnasium.spaces import Box
from torch import Tensor, nn


class Attention(nn.Module):
    def __init__(self, observation_space: Box, width: int = 16, heads: int = 2) -> None:
        super().__init__()
        self.value = nn.Linear(1, width)
        self.position = nn.Parameter(torch.randn(observation_space.shape[0], width))
        self.layer = nn.TransformerEncoderLayer(width, heads, 2 * width, dropout=0.0, batch_first=True)

    def forward(self, observation: Tensor) -> Tensor:
        tokens: Tensor = self.layer(self.value(observation[:, :, None]) + self.position)
        return tokens.flatten(1)
