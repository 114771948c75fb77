"""The contracts between the loop, algorithms and policies."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

from numpy.typing import NDArray

if TYPE_CHECKING:
    from torch import nn

    from rlcore.config import AlgorithmConfig, Preset
    from rlcore.context import Context
    from rlcore.envs.spaces import Spaces
    from rlcore.sampler import Sampler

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
        """Acts on a batch, and never learns. A row of `memory` is zero where its episode begins."""


class Algorithm(Stateful, Protocol):
    name: ClassVar[str]
    summary: ClassVar[str]
    Config: ClassVar[type[AlgorithmConfig]]
    spaces: ClassVar[Spaces]
    step_unit: ClassVar[str]
    presets: ClassVar[dict[str, Preset]]
    """By environment id."""

    @property
    def networks(self) -> nn.Module:
        """All that `policy()` needs. `state_dict` holds it under the key `networks`."""

    def __init__(self, config: Any, context: Context) -> None: ...

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        """Does one bounded unit of work, and returns what to log under `train/`."""

    def policy(self) -> Policy:
        """The policy to evaluate: it does not explore. If it is a torch module, it can become ONNX."""
