"""Frame stacking that can be saved in a snapshot."""

from typing import Any

import numpy as np
from gymnasium.spaces import flatten, unflatten
from gymnasium.wrappers import FrameStackObservation

from rlcore.core.protocols import State


class FrameStack(FrameStackObservation[Any, Any, Any]):
    """Without a `state_dict` here, an environment that has one could not be restored from it."""

    def state_dict(self) -> State:
        return {"frames": np.array([flatten(self.env.observation_space, frame) for frame in self.obs_queue])}

    def load_state_dict(self, state: State) -> None:
        self.obs_queue.extend(unflatten(self.env.observation_space, frame) for frame in state["frames"])
