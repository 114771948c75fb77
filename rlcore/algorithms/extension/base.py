"""The base class of extensions, whose methods are the points at which they can act."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

from rlcore.core.fields import StrictModel

if TYPE_CHECKING:
    from torch import Tensor

    from rlcore.algorithms.extension.context import ExtensionContext
    from rlcore.data.sampler import Sampler

# The algorithm has the sampler call these. Its config says which.
DATA_HOOKS = ("observe", "reward", "transform")
HOOKS = (*DATA_HOOKS, "after_episode", "after_iteration")


class ExtensionConfig(StrictModel):
    """An extension's hyperparameters. Declare each with `hyperparameter`."""


class Extension:
    """Adds to an algorithm without copying it. Override any of its methods, and all its attributes are saved.

    A `batch` is a dictionary of float tensors with a row for each transition: `observation`, `action`,
    `reward`, `next_observation` and `terminated`. Observations are flat, and normalized as the algorithm
    sees them. With `info_keys = ("cost",)`, the batch of `observe` also has `info/cost`.
    """

    Config: ClassVar[type[ExtensionConfig]] = ExtensionConfig
    info_keys: ClassVar[tuple[str, ...]] = ()

    def __init__(self, config: Any, context: ExtensionContext) -> None:
        self.config, self.context = config, context

    def observe(self, batch: dict[str, Tensor]) -> None:
        """Sees each transition once, as it is collected."""

    def reward(self, batch: dict[str, Tensor]) -> Any:
        """Gives a number for each row, to add to the reward that is learned from. Curves stay as they are.

        On-policy, it gets each rollout. With replay, it gets each minibatch as that is sampled.
        """

    def transform(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        """Gives a minibatch back with values changed, as for augmentation. Its keys are the algorithm's."""
        return batch

    def after_episode(self, metrics: dict[str, float]) -> None:
        """Gets a training episode's `return` and `length`, and its `success` if it has one."""

    def after_iteration(self, sampler: Sampler) -> None:
        """Acts between iterations, as to reset weights or to call `sampler.set_env_attr`."""


def overrides(extension: type[Extension], hook: str) -> bool:
    return getattr(extension, hook) is not getattr(Extension, hook)
