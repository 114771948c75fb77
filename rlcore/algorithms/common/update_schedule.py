"""When replay methods learn, after ReinforcementLearning.jl's insert-sample ratio.

With n steps or finished episodes, a threshold `learning_starts` and a ratio
`gradient_steps / train_freq`, updates are granted while `updates <= (n - threshold) * ratio`.
The rule is asked at the threshold and every `train_freq` after it.
"""

from typing import Annotated, Literal

from rlcore.algorithms.common.config import DiscountedConfig
from rlcore.core.fields import ANY_CASE, Count
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Policy
from rlcore.core.transitions import Transitions
from rlcore.data.sampler import Sampler

# Pauses, snapshots and evaluations fall between iterations, so none may take long.
MAX_ITERATION_STEPS = 256


class ReplayConfig(DiscountedConfig):
    buffer_size: Count = hyperparameter(
        1_000_000, "Transitions that replay holds.", ge=1, le=10**8, shapes_state=True
    )
    n_steps: Count = hyperparameter(
        1, "Rewards summed before bootstrapping: the n of n-step returns.", ge=1, le=100
    )
    update_unit: Annotated[Literal["steps", "episodes"], ANY_CASE] = hyperparameter(
        "steps", "What learning_starts and train_freq count: steps, or finished episodes."
    )
    learning_starts: Count = hyperparameter(
        100, "The threshold: act at random, and make no update, until this count.", ge=0, le=10**9
    )
    train_freq: Count = hyperparameter(
        1, "Steps of each copy, or episodes, between rounds of updates.", ge=1, le=10**6
    )
    gradient_steps: Count = hyperparameter(
        1, "Updates per round. Over train_freq, it is the update ratio.", ge=1, le=10**5
    )

    def gradient_steps_in(self, steps: int) -> int:
        # Episode lengths are unknown beforehand, so a schedule by episodes never asks for compiling.
        return UpdateSchedule(self).granted(steps) if self.update_unit == "steps" else 0

    def transitions_held(self, steps: int) -> int:
        return min(self.buffer_size, steps)


class UpdateSchedule:
    """A function of the sampler's counters, with no state of its own."""

    def __init__(self, config: ReplayConfig) -> None:
        self._by_episodes = config.update_unit == "episodes"
        self._threshold = config.learning_starts
        self._copies = config.n_envs
        self._period = config.train_freq * (1 if self._by_episodes else config.n_envs)
        self._per_round = config.gradient_steps

    def granted(self, count: int) -> int:
        if count < max(self._threshold, 1):
            return 0
        return (count - self._threshold) // self._period * self._per_round + 1

    def warming_up(self, sampler: Sampler) -> bool:
        return self._count(sampler) < self._threshold

    def collect(self, sampler: Sampler, policy: Policy) -> tuple[Transitions, int]:
        """Acts until updates may be due, and says how many are."""
        before = self._count(sampler)
        if self._by_episodes:
            transitions = sampler.steps(policy, MAX_ITERATION_STEPS, until_episode_ends=True)
        else:
            past = before - self._threshold
            to_next_round = -past if past < 0 else self._period - past % self._period
            transitions = sampler.steps(policy, min(-(-to_next_round // self._copies), MAX_ITERATION_STEPS))
        return transitions, self.granted(self._count(sampler)) - self.granted(before)

    def _count(self, sampler: Sampler) -> int:
        return sampler.episodes_ended if self._by_episodes else sampler.steps_taken
