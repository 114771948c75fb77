"""The protocols of policies, and of anything that is saved in a snapshot."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

Array = NDArray[Any]
"""A NumPy array, for type annotations."""
State = dict[str, Any]


class Stateful(Protocol):
    """`state_dict` covers all that changes, as tensors, arrays and plain values."""

    def state_dict(self) -> State: ...

    def load_state_dict(self, state: State, /) -> Any: ...


class Decision(NamedTuple):
    """What a policy returns for a batch of observations."""

    action: Any
    memory: Array | None = None
    """The policy's hidden state, such as an LSTM's, with a row for each environment."""
    extras: Mapping[str, Array] = MappingProxyType({})
    """Arrays that the sampler stores with the transitions."""


class Policy(Protocol):
    def act(self, observation: Array, memory: Array | None) -> Decision:
        """Acts on a batch, and never learns. A row of `memory` is zero where its episode begins.

        A policy that observes rewards also has `feedback(memory, reward, ended)`, which is called after
        each step and returns the next memory. With `through_episodes`, that memory survives a reset.
        """
