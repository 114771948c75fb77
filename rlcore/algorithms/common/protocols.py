"""The contract between the training loop and an algorithm."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, Protocol, runtime_checkable

from numpy.random import Generator

from rlcore.core.protocols import Policy

if TYPE_CHECKING:
    from torch import nn

    from rlcore.algorithms.common.config import AlgorithmConfig, Preset
    from rlcore.algorithms.common.context import Context
    from rlcore.data.sampler import Sampler
    from rlcore.envs.spaces import Spaces


class Algorithm(Protocol):
    """An RL algorithm. Its constructor also sets `self.state = TrainingState(networks=self.networks, ...)`.

    That lists all that changes in training, and is what a snapshot saves. An algorithm may instead have
    `state_dict` and `load_state_dict` methods. It may set `needs_tasks`, `observes_task`, `needs_dataset`,
    `accepts_dataset`, `multi_agent`, `observes_state`, `image_encoder`, `supports_action_masks`,
    `supports_reset_steps`, `supports_byte_observations` or `info_keys`. With `stochastic_policy(rng)`, it can
    be evaluated by sampling.
    """

    name: ClassVar[str]
    summary: ClassVar[str]
    Config: ClassVar[type[AlgorithmConfig]]
    spaces: ClassVar[Spaces]
    step_unit: ClassVar[str]
    presets: ClassVar[dict[str, Preset]]
    """By environment id."""

    @property
    def networks(self) -> nn.Module:
        """All the weights that `policy()` needs. The state holds them under the key `networks`."""

    def __init__(self, config: Any, context: Context) -> None: ...

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        """Collects data and updates once, in bounded time. Returns the metrics to log under `train/`."""

    def policy(self) -> Policy:
        """The policy to evaluate, which does not explore. If it is a torch module, it can become ONNX."""


@runtime_checkable
class MetaLearner(Protocol):
    """What a meta-RL algorithm has besides. Its `policy()` is the one before adaptation."""

    needs_tasks: ClassVar[bool]

    def adapt(self, sampler: Sampler, rng: Generator) -> Policy:
        """A policy for the one task of all the sampler's environments. It changes no training state."""
