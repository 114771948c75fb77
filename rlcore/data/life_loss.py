"""Atari's terminal on life loss: values are cut off where a life is lost, though the game goes on."""

import numpy as np

from rlcore.core.protocols import Array
from rlcore.core.transitions import Transitions

LIVES = "lives"


def with_life_loss(transitions: Transitions, lives_before: Array) -> Transitions:
    """`lives_before` has each environment's lives before the first step. It is brought up to date."""
    lives = transitions.info[LIVES]
    lost = (lives < np.concatenate([lives_before[None], lives[:-1]])) & ~transitions.first
    lives_before[...] = lives[-1]
    return transitions._replace(terminated=transitions.terminated | lost)
