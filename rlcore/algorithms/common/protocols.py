"""The contract between the training loop and an algorithm."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, Protocol, runtime_checkable

from numpy.random import Generator

from rlcore.core.protocols import Policy, Stateful

if TYPE_CHECKING:
    from torch import nn

    from rlcore.algorithms.common.config import AlgorithmConfig, Preset
    from rlcore.algorithms.common.context import Context
    from rlcore.data.sampler import Sampler
    from rlcore.envs.spaces import Spaces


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
class MetaLearner(Protocol):
    """What a meta-RL algorithm has besides. Its `policy()` is the one before any adaptation."""

    needs_tasks: ClassVar[bool]

    def adapt(self, sampler: Sampler, rng: Generator) -> Policy:
        """A policy for the one task that all the sampler's copies are in. It changes no trained state."""
