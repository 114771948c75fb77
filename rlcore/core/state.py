"""An algorithm's training state: all that changes as it trains, declared once."""

from typing import Any

import numpy as np

from rlcore.core.protocols import State


class TrainingState:
    """Named objects to save in a snapshot: anything with a `state_dict`, NumPy generators and NumPy arrays.

    An array is restored in place, so update it in place too. A part that is None is left out.
    """

    def __init__(self, **parts: Any) -> None:
        self._parts = {name: part for name, part in parts.items() if part is not None}

    def state_dict(self) -> State:
        state: State = {}
        for name, part in self._parts.items():
            if isinstance(part, np.random.Generator):
                state[name] = part.bit_generator.state
            else:
                state[name] = part if isinstance(part, np.ndarray) else part.state_dict()
        return state

    def load_state_dict(self, state: State) -> None:
        for name, part in self._parts.items():
            if isinstance(part, np.random.Generator):
                part.bit_generator.state = state[name]
            elif isinstance(part, np.ndarray):
                part[...] = state[name]
            else:
                part.load_state_dict(state[name])
