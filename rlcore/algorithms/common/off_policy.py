"""What every method with replay does: act until updates are due, store it, and draw batches."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any, Literal

from torch import Tensor

from rlcore.algorithms.common.config import NetworkConfig
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.update_schedule import ReplayConfig, UpdateSchedule
from rlcore.core.errors import Problem
from rlcore.core.fields import ANY_CASE, Count, Real
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Policy
from rlcore.core.schedules import Rate, Share
from rlcore.data.replay.hindsight import HindsightReplayBuffer
from rlcore.data.replay.observations import ObservationStorage
from rlcore.data.replay.prioritized import PrioritizedReplayBuffer
from rlcore.data.replay.uniform import ReplayBuffer
from rlcore.data.sampler import Sampler
from rlcore.envs.catalog import EnvProperties
from rlcore.envs.goals import Goals
from rlcore.optim.gradient_step import GradientStep

PRIORITIZED, HINDSIGHT = {"replay": "prioritized"}, {"replay": "hindsight"}


class ExperienceConfig(NetworkConfig, ReplayConfig):
    learning_rate: Rate = hyperparameter(3e-4, "The step size. lin_3e-4 falls linearly to zero.", basic=True)
    batch_size: Count = hyperparameter(256, "Transitions in a gradient step.", ge=1, le=10**6, basic=True)
    replay: Annotated[Literal["uniform", "prioritized", "hindsight"], ANY_CASE] = hyperparameter(
        "uniform",
        "How batches are drawn: evenly, by the size of their errors, or with goals that were reached (HER).",
        shapes_state=True,
    )
    prioritized_replay_alpha: Real = hyperparameter(
        0.6,
        "The power of an error that is its priority.",
        ge=0,
        le=1,
        shapes_state=True,
        only_with=PRIORITIZED,
    )
    prioritized_replay_beta: Share = hyperparameter(
        "lin_0.4_to_1.0", "How much of the bias of drawing by priority is corrected.", only_with=PRIORITIZED
    )
    n_sampled_goal: Count = hyperparameter(
        4, "Transitions with a swapped goal for each one with its own.", ge=1, le=1000, only_with=HINDSIGHT
    )
    goal_selection_strategy: Annotated[Literal["future", "final", "episode"], ANY_CASE] = hyperparameter(
        "future", "Which step of the episode gives the swapped goal.", only_with=HINDSIGHT
    )

    def problems_with(self, env: EnvProperties) -> Iterator[Problem]:
        yield from super().problems_with(env)
        if self.replay == "hindsight" and not env.has_goals:
            yield Problem(
                "replay",
                f"hindsight needs goals, and {env.id} has none: a Dict observation with an achieved_goal and "
                "a desired_goal of one shape, a compute_reward method, and no frame_stack.",
            )
        if self.replay == "hindsight" and self.n_steps > 1:
            yield Problem(
                "n_steps", "Must be 1 with hindsight, since later steps were taken for another goal."
            )


class Experience:
    def __init__(self, config: ExperienceConfig, context: Context) -> None:
        self._config, self._context = config, context
        self._schedule = UpdateSchedule(config)
        self.replay = _replay(config, context)

    def warming_up(self, sampler: Sampler) -> bool:
        """Whether to act at random. A policy that came trained fills the replay itself."""
        return self._schedule.warming_up(sampler) and not self._context.warm_started

    def collect(self, sampler: Sampler, exploring: Policy) -> int:
        """Gives the number of updates that are due."""
        transitions, updates = self._schedule.collect(sampler, exploring)
        self.replay.add(transitions)
        return updates

    def learn(self, sampler: Sampler, step: GradientStep, max_grad_norm: float = 0.0, **inputs: Any) -> Any:
        """One step on a fresh batch, whose observations it gives.

        The loss takes the fields of a `Batch`, and with prioritised replay a `weight` for each row.
        """
        config, replay, now = self._config, self.replay, sampler.steps_taken
        learning_rate = self._context.scheduled("learning_rate", now)
        request = (config.batch_size, sampler.normalizer, config.gamma, config.n_steps)
        if isinstance(replay, PrioritizedReplayBuffer):
            beta = self._context.scheduled("prioritized_replay_beta", now)
            batch, weight, slots = replay.sample_by_priority(*request, beta)
            step(learning_rate, max_grad_norm, weight=weight, **inputs, **batch._asdict())
            replay.reprioritize(slots, step.priorities())
        else:
            batch = replay.sample(*request)
            step(learning_rate, max_grad_norm, **inputs, **batch._asdict())
        return batch.observation

    def figures(self, sampler: Sampler, *steps: GradientStep) -> dict[str, float]:
        """What these steps logged since the last call. `grad_norm` is the last one's."""
        figures = {name: value for step in steps for name, value in step.means().items()}
        return figures and figures | {
            "learning_rate": self._context.scheduled("learning_rate", sampler.steps_taken)
        }


def weighted_mean(losses: Tensor, weight: Tensor | None) -> Tensor:
    return (losses if weight is None else weight * losses).mean()


def _replay(config: ExperienceConfig, context: Context) -> ReplayBuffer:
    if config.replay == "uniform":
        return context.replay(config.buffer_size, config.n_envs)
    shape, rng = (config.buffer_size, config.n_envs, context.actions.size), context.generator("replay")
    if config.replay == "prioritized":
        return PrioritizedReplayBuffer(
            *shape, context.rows(config.buffer_size), rng, alpha=config.prioritized_replay_alpha
        )
    return HindsightReplayBuffer(
        *(*shape, partial(ObservationStorage, context.observation_space), rng),
        goals=Goals(context.observation_space, context.make_env),
        strategy=config.goal_selection_strategy,
        swapped_share=config.n_sampled_goal / (config.n_sampled_goal + 1),
    )
