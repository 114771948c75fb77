"""One record of all that changes in an algorithm, so that saving and loading are a line each."""

from typing import Any

import numpy as np

from rlcore.core.protocols import State


class TrainingState:
    """Named things with a `state_dict`, and NumPy generators. One that is None is left out."""

    def __init__(self, **parts: Any) -> None:
        self._parts = {name: part for name, part in parts.items() if part is not None}

    def state_dict(self) -> State:
        return {
            name: part.bit_generator.state if isinstance(part, np.random.Generator) else part.state_dict()
            for name, part in self._parts.items()
        }

    def load_state_dict(self, state: State) -> None:
        for name, part in self._parts.items():
            if isinstance(part, np.random.Generator):
                part.bit_generator.state = state[name]
            else:
                part.load_state_dict(state[name])
