"""Experience replay for off-policy algorithms: collect until updates are due, then sample minibatches."""

from functools import partial
from typing import Any

import numpy as np
import torch

from rlcore.algorithms.common.config import OffPolicyConfig
from rlcore.algorithms.common.context import Context
from rlcore.core.protocols import Array, Policy, State
from rlcore.data.hooks import Hooks
from rlcore.data.replay.hindsight import HindsightReplayBuffer
from rlcore.data.replay.observations import ObservationStorage
from rlcore.data.replay.prioritized import PrioritizedReplayBuffer
from rlcore.data.replay.uniform import Batch, ReplayBuffer
from rlcore.data.sampler import Sampler
from rlcore.envs.goals import Goals
from rlcore.optim.cuda import upload
from rlcore.optim.gradient_step import GradientStep

# Pauses, snapshots and evaluations fall between iterations, so none may take long.
MAX_ITERATION_STEPS = 256
# The part of the state that a snapshot keeps in a section of its own, and may drop.
BUFFER = "replay_buffer"


class ExperienceReplay:
    """The config's replay buffer and its update schedule, which follows from the sampler's counters."""

    def __init__(self, config: OffPolicyConfig, context: Context) -> None:
        self._config, self._context = config, context
        self._by_episodes = config.update_unit == "episodes"
        self._buffer = _make_buffer(config, context)
        self._refill_to = 0
        """The size that the buffer had, if it came from a snapshot that no longer holds it."""

    def warming_up(self, sampler: Sampler) -> bool:
        """Whether to act at random. A pretrained policy fills the buffer itself."""
        return self._count(sampler) < self._config.learning_starts and not self._context.warm_started

    def collect(self, sampler: Sampler, policy: Policy) -> int:
        """Stores transitions until updates may be due, and returns how many are."""
        config, before = self._config, self._count(sampler)
        while self._refill_to and self._refill_to > len(self._buffer):
            missing = -(-(self._refill_to - len(self._buffer)) // config.n_envs)
            self._buffer.add(sampler.uncounted_steps(policy, min(missing, MAX_ITERATION_STEPS)))
        if self._by_episodes:
            transitions = sampler.steps(policy, MAX_ITERATION_STEPS, until_episode_ends=True)
        else:
            past, period = before - config.learning_starts, config.update_period
            to_next_round = -past if past < 0 else period - past % period
            transitions = sampler.steps(policy, min(-(-to_next_round // config.n_envs), MAX_ITERATION_STEPS))
        self._buffer.add(transitions)
        return config.updates_by(self._count(sampler)) - config.updates_by(before)

    def sample(self, sampler: Sampler) -> dict[str, Any]:
        """A minibatch of `observation`, `action`, `reward`, `next_observation` and `discount`.

        Its target is `reward + discount * value(next_observation)`. Prioritized replay adds a `weight`.
        With a dataset, the config's `offline_ratio` of the rows are from there, each with a single step.
        """
        config = self._config
        if sampler.has_dataset and (ratio := getattr(config, "offline_ratio", 0)):
            return self._sample_both(sampler, min(round(ratio * config.batch_size), config.batch_size - 1))
        request = (config.batch_size, sampler.normalizer, config.gamma, config.n_steps)
        if not isinstance(self._buffer, PrioritizedReplayBuffer):
            batch, more = self._buffer.sample(*request), {}
        else:
            beta = self._context.scheduled("prioritized_replay_beta", sampler.steps_taken)
            batch, weight, self._sampled_slots = self._buffer.sample_by_priority(*request, beta)
            more = {"weight": weight}
        if not sampler.hooks:
            return batch._asdict() | more
        if sampler.hooks.adds_reward:
            more["reward"] = batch.reward + self._bonus(batch, sampler, sampler.hooks)
        return sampler.transform(batch._asdict() | more)

    def _sample_both(self, sampler: Sampler, offline_rows: int) -> dict[str, Any]:
        config, normalizer = self._config, sampler.normalizer
        online = self._buffer.sample(
            config.batch_size - offline_rows, normalizer, config.gamma, config.n_steps
        )
        offline = sampler.dataset.sample(offline_rows, normalizer, self._buffer.rng, config.gamma)
        offline = offline._replace(reward=normalizer.rewards(offline.reward))
        if sampler.hooks and sampler.hooks.adds_reward:
            online = online._replace(reward=online.reward + self._bonus(online, sampler, sampler.hooks))
            offline = offline._replace(reward=offline.reward + _bonus_of_steps(offline, sampler.hooks))
        return sampler.transform(with_dataset_rows(online, offline)._asdict())

    def _bonus(self, batch: Batch, sampler: Sampler, hooks: Hooks) -> Array:
        """It is computed afresh for each minibatch, and for each step of an n-step return."""
        weights = np.ones((1, len(batch.reward)), np.float32)
        if self._config.n_steps > 1:
            batch, weights = self._buffer.summed_steps(sampler.normalizer, self._config.gamma)
        return np.asarray((weights * _bonus_of_steps(batch, hooks).reshape(weights.shape)).sum(axis=0))

    def update_priorities(self, step: GradientStep) -> None:
        """With prioritized replay: from the errors that `step` found on the last minibatch."""
        if isinstance(self._buffer, PrioritizedReplayBuffer):
            self._buffer.update_priorities(self._sampled_slots, step.priorities())

    def _count(self, sampler: Sampler) -> int:
        return sampler.episodes_ended if self._by_episodes else sampler.steps_taken

    def state_dict(self) -> State:
        return {"size": len(self._buffer), BUFFER: self._buffer.state_dict()}

    def load_state_dict(self, state: State) -> None:
        if "size" in state and BUFFER not in state:
            self._refill_to = min(state["size"], self._buffer.capacity)
        else:
            # In format 1 the state is the buffer's alone.
            self._buffer.load_state_dict(state.get(BUFFER, state))


def with_dataset_rows(online: Batch, offline: Batch) -> Batch:
    """One after the other, with the types of the replay buffer's, which may be bytes or on a device."""
    return Batch(*map(_joined, online, offline))


def _joined(own: Any, other: Any) -> Any:
    if isinstance(own, torch.Tensor):
        return torch.cat([own, upload(other, own.device).to(own.dtype)])
    return np.concatenate([own, other.astype(own.dtype)])


def _bonus_of_steps(batch: Batch, hooks: Hooks) -> Array:
    columns = batch._asdict()
    columns["terminated"] = columns.pop("discount") == 0
    return hooks.reward(columns)


def _make_buffer(config: OffPolicyConfig, context: Context) -> ReplayBuffer:
    if config.replay == "uniform":
        return context.replay_buffer(config.buffer_size, config.n_envs)
    shape, rng = (config.buffer_size, config.n_envs, context.actions.size), context.generator("replay")
    if config.replay == "prioritized":
        storage = context.observation_storage(config.buffer_size)
        return PrioritizedReplayBuffer(*shape, storage, rng, alpha=config.prioritized_replay_alpha)
    return HindsightReplayBuffer(
        *(*shape, partial(ObservationStorage, context.flat_space), rng),
        goals=Goals(context.observation_space, context.make_env),
        strategy=config.goal_selection_strategy,
        relabel_probability=config.n_sampled_goal / (config.n_sampled_goal + 1),
    )
