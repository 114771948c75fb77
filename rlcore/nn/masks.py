"""Invalid action masking (Huang and Ontanon 2022, arXiv:2006.14171).

A flat observation ends with its mask. So a mask goes wherever its observation does: into rollouts, into
replay, and into the next observation of a target. Networks do not see it.
"""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from rlcore.core.protocols import Array

# Finite, since zero probability times minus infinity would make an entropy NaN.
ILLEGAL = -1e30

Scores = TypeVar("Scores", Tensor, Array)


@dataclass(frozen=True)
class ActionMask:
    size: int = 0
    """0 where there is no mask."""

    def __call__(self, scores: Scores, observation: Scores) -> Scores:
        """Logits or Q-values, with an illegal action's so low that no softmax or argmax picks it."""
        if not self.size:
            return scores
        legal = observation[..., -self.size :] > 0.5
        # A distribution of returns has a further axis.
        legal = legal[..., None] if scores.ndim > legal.ndim else legal
        if isinstance(scores, Tensor):
            return torch.where(legal, scores, ILLEGAL)
        return np.where(legal, scores, ILLEGAL)


NO_MASK = ActionMask()


class DropMask(nn.Module):
    """A network's first layer, which passes on the observation alone."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.features = features

    def forward(self, observation: Tensor) -> Tensor:
        return observation[..., : self.features]
