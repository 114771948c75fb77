"""Stacks of recent observations."""

from typing import Any

import numpy as np
from gymnasium.spaces import flatten, unflatten
from gymnasium.wrappers import FrameStackObservation

from rlcore.core.protocols import State


class FrameStack(FrameStackObservation[Any, Any, Any]):
    """It saves its frames, or an environment that saves itself could not resume inside it."""

    def state_dict(self) -> State:
        return {"frames": np.array([flatten(self.env.observation_space, own) for own in self.obs_queue])}

    def load_state_dict(self, state: State) -> None:
        self.obs_queue.extend(unflatten(self.env.observation_space, own) for own in state["frames"])
