"""The sampler: the one place that steps environments, counts steps and records episodes."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rlcore.core import heartbeat
from rlcore.core.errors import DivergedError
from rlcore.core.protocols import Array, Policy, State
from rlcore.core.transitions import INFO, VALID, Episode, Trajectory, Transitions
from rlcore.data.hooks import Columns, Hooks, as_columns
from rlcore.data.life_loss import with_life_loss
from rlcore.data.normalizer import Normalizer
from rlcore.envs.flat_env import EpisodeEnd
from rlcore.envs.observations import ObservationBounds
from rlcore.envs.vector.protocol import VecEnv

if TYPE_CHECKING:
    from rlcore.data.datasets.offline import OfflineDataset


MAX_REASONS = 5

Ends = dict[int, EpisodeEnd]


class Sampler:
    """Runs policies in a vector env. They see normalized observations, and the transitions hold raw ones."""

    def __init__(
        self,
        envs: VecEnv,
        normalizer: Normalizer,
        dataset: "OfflineDataset | None" = None,
        bounds: ObservationBounds | None = None,
        info_keys: Sequence[str] = (),
        hooks: Hooks | None = None,
        terminal_on_life_loss: bool = False,
    ) -> None:
        self.normalizer = normalizer
        self._dataset, self._info_keys = dataset, info_keys
        self._bounds = bounds if bounds and bounds.needed else None
        self.steps_taken = 0
        self.episodes_ended = 0
        self.on_episode: Callable[[int, dict[str, float]], None] = lambda step, metrics: None
        """Called at the end of each episode, with what to log of it."""
        self._envs = envs
        self._n_envs = len(envs.observation)
        self.hooks = hooks
        self._lives = np.zeros(self._n_envs, np.float32) if terminal_on_life_loss else None
        envs.reset(range(self._n_envs))
        self._just_reset = set(range(self._n_envs))
        """The environments that have taken no step in their episode yet."""
        self._memory: Array | None = None
        """The policy's hidden state, with a row for each environment."""

    def steps(self, policy: Policy, n: int, *, until_episode_ends: bool = False) -> Transitions:
        """Collects a rollout of `n` steps in every environment, then updates the normalizer."""
        envs, current = self._envs, self._envs.observation
        observations = np.empty((n + 1, *current.shape), current.dtype)
        flags = np.zeros((3, n + 1, len(current)), bool)
        first, terminated, truncated = flags[0], flags[1], flags[2]
        for index in self._just_reset:
            first[0, index] = True
        observations[0] = current
        actions, rewards, all_extras, episode_ends, reset_steps = [], [], [], [], []
        for time in range(n):
            if envs.resetting:
                reset_steps.append((time, envs.resetting))
            action, extras, reward, ends = self._step(policy)
            observations[time + 1] = current
            if self._info_keys:
                asked = zip(self._info_keys, envs.asked_info(), strict=True)
                extras = {**extras, **{INFO + key: values for key, values in asked}}
            actions.append(action)
            all_extras.append(extras)
            rewards.append(reward)
            if ends:
                episode_ends += [(time, index, end) for index, end in ends.items()]
                if until_episode_ends:
                    n = time + 1
                    break
        next_observations = observations[1 : n + 1].copy()
        for time, index, end in episode_ends:
            next_observations[time, index] = end.final_observation
            terminated[time, index], truncated[time, index] = end.terminated, end.truncated
            first[time + 1, index] = True
        stacked = {name: np.array([row[name] for row in all_extras]) for name in all_extras[0]}
        if reset_steps:
            stacked[VALID] = valid = np.ones((n, len(current)), bool)
            for time, indices in reset_steps:
                valid[time, indices], first[time + 1, indices] = False, True
        transitions = Transitions(
            observations[:n],
            np.array(actions),
            np.array(rewards, np.float32),
            next_observations,
            terminated[:n],
            truncated[:n],
            first[:n],
            stacked,
        )
        if self._lives is not None:
            transitions = with_life_loss(transitions, self._lives)
        self.normalizer.update(transitions)
        if self.hooks:
            self.hooks.observe(transitions, self.normalizer)
        return transitions

    def rewards(self, transitions: Transitions) -> Array:
        """Those to learn from: scaled and clipped by the normalizer, plus what extensions add."""
        reward = self.normalizer.rewards(transitions.reward)
        if not (self.hooks and self.hooks.adds_reward):
            return reward
        bonus, valid = np.zeros_like(reward), transitions.valid
        rows = np.ones(reward.shape, bool) if valid is None else valid
        bonus[rows] = self.hooks.reward(as_columns(transitions, self.normalizer))
        return np.asarray(reward + bonus)

    def transform(self, batch: Columns) -> Columns:
        """A minibatch as extensions change it."""
        return self.hooks.transform(batch) if self.hooks else batch

    def uncounted_steps(self, policy: Policy, n: int) -> Transitions:
        """As `steps`, but with no trace in the counts, the log, the normalizer or an extension."""
        before = self.steps_taken, self.episodes_ended, self.on_episode, self.normalizer, self.hooks
        self.on_episode, self.normalizer = lambda step, metrics: None, self.normalizer.frozen()
        self.hooks = None
        try:
            return self.steps(policy, n)
        finally:
            self.steps_taken, self.episodes_ended, self.on_episode, self.normalizer, self.hooks = before

    def episodes(self, policy: Policy, n: int) -> list[Episode]:
        """Runs exactly `n` whole episodes. Any in progress is dropped, and the normalizer is not updated.

        Each environment's quota is fixed beforehand. Taking the first `n` to end would favour short episodes.
        """
        return [
            Episode(self.steps_taken, end.total_reward, end.length)
            for _, _, _, ends in self._whole_episodes(policy, n)
            for end in ends.values()
        ]

    def trajectories(self, policy: Policy, n: int) -> list[Trajectory]:
        """As `episodes`, but with their steps, and it updates the normalizer. They are ordered by env."""
        if not n:
            return []
        *columns, ends = zip(*self._whole_episodes(policy, n), strict=True)
        arrays = list(map(np.array, columns))
        spans = sorted(
            (index, stop - end.length, stop)
            for stop, ended in enumerate(ends, 1)
            for index, end in ended.items()
        )
        trajectories = [
            Trajectory(*(array[start:stop, index].copy() for array in arrays)) for index, start, stop in spans
        ]
        if self.normalizer.observation_moments:
            observations = np.concatenate([trajectory.observation for trajectory in trajectories])
            self.normalizer.update_observations(observations)
        return trajectories

    def set_tasks(self, tasks: Sequence[int], *, held_out: bool = False) -> None:
        """Resets each environment into the task given for it, where it stays. Clears the policy's memory."""
        self._envs.set_tasks(tasks, held_out)
        self._just_reset, self._memory = set(range(self._n_envs)), None

    def set_env_attr(self, name: str, value: Any) -> None:
        """For a curriculum. A plain environment gets it at its next reset, and a batched one at once."""
        self._envs.set_attribute(name, value)

    @property
    def n_envs(self) -> int:
        """The number of environments. `steps_taken` and `normalizer` are public too."""
        return self._n_envs

    @property
    def has_dataset(self) -> bool:
        """Whether the spec gives one, for an algorithm that sets `accepts_dataset`."""
        return self._dataset is not None

    @property
    def dataset(self) -> "OfflineDataset":
        """The transitions of the spec's `dataset`."""
        assert self._dataset, "Only an algorithm with needs_dataset has one."
        return self._dataset

    def sample_dataset(self, size: int, rng: np.random.Generator, gamma: float = 1.0) -> Columns:
        """A minibatch of the dataset, as `ExperienceReplay.sample` gives one."""
        return self.transform(self.dataset.sample(size, self.normalizer, rng, gamma)._asdict())

    # Aliases, for algorithms that use these names.
    copies, recordings = n_envs, dataset

    def count_updates(self, updates: int) -> None:
        """For an offline algorithm, whose budget counts updates since it steps no environment."""
        self.steps_taken += updates

    def require_finite(self, *arrays: Array) -> None:
        """For an algorithm whose weights would not turn NaN with its data."""
        if not all(np.isfinite(array).all() for array in arrays):
            raise DivergedError(
                f"The environment gave NaN or infinity by step {self.steps_taken:,}. "
                "Check that its rewards and observations are finite."
            )

    def _whole_episodes(self, policy: Policy, n: int) -> Iterator[tuple[Array, Array, Any, Ends]]:
        """Yields the observations, actions, rewards and ends of each step, until the quotas are met.

        A batch can only be reset as a whole, so it plays in rounds of one episode in each environment.
        """
        envs, remaining = self._envs, np.bincount(np.arange(n) % self._n_envs, minlength=self._n_envs)
        self._reset_unless_fresh()
        active = remaining > 0
        while active.any():
            observation = envs.observation.copy()
            action, _, reward, ends = self._step(policy, active)
            yield observation, action, reward, ends
            if ended := list(ends):
                remaining[ended] -= 1
                active[ended] = False if envs.batched else remaining[ended] > 0
                if envs.batched and not active.any():
                    self._reset(range(self._n_envs))
                    active = remaining > 0

    def _reset_unless_fresh(self) -> None:
        everyone = range(self._n_envs)
        if (started := sorted(set(everyone) - self._just_reset)) or self._envs.resetting:
            self._reset(everyone if self._envs.batched else started)

    def _reset(self, indices: Sequence[int]) -> None:
        self._envs.reset(indices)
        self._mark_reset(list(indices))

    def _step(self, policy: Policy, active: Array | None = None) -> tuple[Array, Any, Any, Ends]:
        envs, resetting = self._envs, self._envs.resetting
        decision = policy.act(self.normalizer.observations(envs.observation), self._memory)
        action = np.array(decision.action, np.float32).reshape(self._n_envs, -1)
        reward, ends = envs.step(action, active)
        count = self._n_envs - len(resetting) if active is None else int(np.count_nonzero(active))
        if self._bounds is not None:
            self._bounds.check(envs.observation, self.steps_taken + count)
        self.steps_taken += count
        heartbeat.beat()
        if decision.memory is not None:
            self._remember(policy, decision.memory, active, reward, ends)
        if self._just_reset:
            self._just_reset = set() if active is None else {at for at in self._just_reset if not active[at]}
        if ends or resetting:
            self._just_reset.update(ends, resetting)
            keeps_memory = hasattr(policy, "feedback") and getattr(policy, "through_episodes", False)
            if self._memory is not None and not keeps_memory:
                self._memory[[*ends, *resetting]] = 0
            for end in ends.values():
                self.episodes_ended += 1
                self.on_episode(self.steps_taken, end.metrics)
                if self.hooks:
                    self.hooks.after_episode(end.metrics)
        return action, decision.extras, reward, ends

    def _remember(self, policy: Policy, memory: Array, active: Array | None, reward: Any, ends: Ends) -> None:
        # Inactive environments are between episodes, so their memory stays zero.
        self._memory, rows = np.zeros_like(memory), slice(None) if active is None else active
        self._memory[rows] = memory[rows]
        if hasattr(policy, "feedback"):
            done = np.zeros(self._n_envs, np.float32)
            done[list(ends)] = 1
            self._memory[rows] = policy.feedback(memory[rows], np.array(reward, np.float32)[rows], done[rows])

    def _mark_reset(self, indices: list[int]) -> None:
        self._just_reset.update(indices)
        if self._memory is not None:
            self._memory[indices] = 0

    def state_dict(self) -> State:
        return {
            "steps_taken": self.steps_taken,
            "episodes_ended": self.episodes_ended,
            "first": np.isin(range(self._n_envs), list(self._just_reset)),
            "memory": self._memory,
            "lives": self._lives,
            # The snapshot format's key for the environments.
            "copies": self._envs.state_dicts(),
        }

    def restore(self, state: State) -> list[str]:
        """Returns why the environments may not go on as they would have. Some may have been reset."""
        self.steps_taken, self.episodes_ended = state["steps_taken"], state["episodes_ended"]
        self._just_reset, self._memory = set(np.flatnonzero(state["first"]).tolist()), state["memory"]
        if self._lives is not None and state.get("lives") is not None:
            self._lives[...] = state["lives"]
        restored = self._envs.restore(state["copies"])
        self._mark_reset([index for index, (_, mid_episode) in enumerate(restored) if not mid_episode])
        return list(dict.fromkeys(reason for reasons, _ in restored for reason in reasons))[:MAX_REASONS]
