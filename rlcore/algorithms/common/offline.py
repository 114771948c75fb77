"""Learning from a dataset alone. The budget counts updates, and an environment serves only to evaluate."""

from typing import ClassVar

from rlcore.algorithms.common.config import NetworkConfig, defaults
from rlcore.core.fields import Count
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.schedules import Rate

# Pauses, snapshots and evaluations fall between iterations.
UPDATES_PER_ITERATION = 10


@defaults(normalize_observations=True)
class OfflineConfig(NetworkConfig):
    # No setting here, as nothing is stepped.
    n_envs: ClassVar[int] = 1  # type: ignore[misc]

    learning_rate: Rate = hyperparameter(3e-4, "The step size. lin_3e-4 falls linearly to zero.", basic=True)
    batch_size: Count = hyperparameter(256, "Transitions in a gradient step.", ge=1, le=10**6, basic=True)

    def gradient_steps_in(self, steps: int) -> int:
        return steps
