"""Learning from a dataset alone. The budget counts updates, and an environment serves only to evaluate."""

from typing import ClassVar

from rlcore.config import NetworkConfig, defaults, setting
from rlcore.schedules import Rate
from rlcore.spec.fields import Count

# Pauses, snapshots and evaluations fall between iterations.
UPDATES_PER_ITERATION = 10


@defaults(normalize_observations=True)
class OfflineConfig(NetworkConfig):
    # No setting here, as nothing is stepped.
    n_envs: ClassVar[int] = 1  # type: ignore[misc]

    learning_rate: Rate = setting(3e-4, "The step size. lin_3e-4 falls linearly to zero.", basic=True)
    batch_size: Count = setting(256, "Transitions in a gradient step.", ge=1, le=10**6, basic=True)

    def gradient_steps_in(self, steps: int) -> int:
        return steps
