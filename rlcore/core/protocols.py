"""The contracts between the loop, algorithms and policies."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

Array = NDArray[Any]
State = dict[str, Any]


class Stateful(Protocol):
    """`state_dict` covers all that changes, as tensors, arrays and plain values."""

    def state_dict(self) -> State: ...

    def load_state_dict(self, state: State, /) -> Any: ...


class Decision(NamedTuple):
    action: Any
    memory: Array | None = None
    extras: Mapping[str, Array] = MappingProxyType({})


class Policy(Protocol):
    def act(self, observation: Array, memory: Array | None) -> Decision:
        """Acts on a batch, and never learns. A row of `memory` is zero where its episode begins.

        One that must know its rewards also has `feedback(memory, reward, ended)`, which is called after
        each step and gives the next memory. With `through_episodes`, that outlasts an episode's end.
        """
