"""The contracts between the loop, algorithms and policies."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, runtime_checkable

from numpy.random import Generator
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
        """Acts on a batch, and never learns. A row of `memory` is zero where its episode begins.

        One that must know its rewards also has `feedback(memory, reward, ended)`, which is called after
        each step and gives the next memory. With `through_episodes`, that outlasts an episode's end.
        """


class Algorithm(Stateful, Protocol):
    """It may also set `needs_tasks`, `observes_task` or `needs_dataset`. `rlcore.spec.kinds` reads them."""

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


@runtime_checkable
class Adaptive(Protocol):
    """What a meta-RL algorithm has besides. Its `policy()` is the one before any adaptation."""

    needs_tasks: ClassVar[bool]

    def adapt(self, sampler: Sampler, rng: Generator) -> Policy:
        """A policy for the one task that all the sampler's copies are in. It changes no trained state."""
