"""The sampler: the one place that steps environments, counts steps and records episodes."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rlcore.core import heartbeat
from rlcore.core.errors import DivergedError
from rlcore.core.protocols import Array, Policy, State
from rlcore.core.transitions import INFO, Episode, Trajectory, Transitions
from rlcore.data.normalizer import Normalizer
from rlcore.envs.flat_env import EpisodeEnd
from rlcore.envs.observations import ObservationBounds
from rlcore.envs.vector import VecEnv

if TYPE_CHECKING:
    from rlcore.data.datasets.offline import OfflineDataset


MAX_REASONS = 5


class Sampler:
    """Runs policies in a vector env. They see normalized observations, and the transitions hold raw ones."""

    def __init__(
        self,
        envs: VecEnv,
        normalizer: Normalizer,
        dataset: "OfflineDataset | None" = None,
        bounds: ObservationBounds | None = None,
        info_keys: Sequence[str] = (),
    ) -> None:
        self.normalizer = normalizer
        self._dataset, self._info_keys = dataset, info_keys
        self._bounds = bounds if bounds and bounds.needed else None
        self.steps_taken = 0
        self.episodes_ended = 0
        self.on_episode: Callable[[int, dict[str, float]], None] = lambda step, metrics: None
        """Called at the end of each episode, with what to log of it."""
        self._envs = envs
        self._indices = list(range(len(envs)))
        self._call_all("reset")
        self._just_reset = set(self._indices)
        """The environments that have taken no step in their episode yet."""
        self._memory: Array | None = None
        """The policy's hidden state, with a row for each environment."""

    def steps(self, policy: Policy, n: int, *, until_episode_ends: bool = False) -> Transitions:
        """Collects a rollout of `n` steps in every environment, then updates the normalizer."""
        current = self._envs.observation
        observations = np.empty((n + 1, *current.shape), np.float32)
        flags = np.zeros((3, n + 1, len(current)), bool)
        first, terminated, truncated = flags[0], flags[1], flags[2]
        for index in self._just_reset:
            first[0, index] = True
        observations[0] = current
        actions, rewards, all_extras, episode_ends = [], [], [], []
        for time in range(n):
            action, extras, results = self._step(policy, self._indices)
            observations[time + 1] = current
            if self._info_keys:
                extras = {**extras, **self._asked_info()}
            actions.append(action)
            all_extras.append(extras)
            rewards.append([reward for reward, _ in results])
            if self._just_reset:
                episode_ends += [(time, index, results[index][1]) for index in self._just_reset]
                if until_episode_ends:
                    n = time + 1
                    break
        next_observations = observations[1 : n + 1].copy()
        for time, index, end in episode_ends:
            assert end
            next_observations[time, index] = end.final_observation
            terminated[time, index], truncated[time, index] = end.terminated, end.truncated
            first[time + 1, index] = True
        transitions = Transitions(
            observations[:n],
            np.array(actions),
            np.array(rewards, np.float32),
            next_observations,
            terminated[:n],
            truncated[:n],
            first[:n],
            {name: np.array([row[name] for row in all_extras]) for name in all_extras[0]},
        )
        self.normalizer.update(transitions)
        return transitions

    def episodes(self, policy: Policy, n: int) -> list[Episode]:
        """Runs exactly `n` whole episodes. Any in progress is dropped, and the normalizer is not updated.

        Each environment's quota is fixed beforehand. Taking the first `n` to end would favour short episodes.
        """
        episodes = []
        for active in self._until_episodes_end(n):
            ends = [end for _, end in self._step(policy, active)[2] if end]
            episodes += [Episode(self.steps_taken, end.total_reward, end.length) for end in ends]
        return episodes

    def trajectories(self, policy: Policy, n: int) -> list[Trajectory]:
        """As `episodes`, but with their steps, and it updates the normalizer. They are ordered by env."""
        by_env: list[list[list[tuple[Array, Array, float]]]] = [[] for _ in self._indices]
        for active in self._until_episodes_end(n):
            observation = self._envs.observation.copy()
            for index in self._just_reset.intersection(active):
                by_env[index].append([])
            action, _, results = self._step(policy, active)
            for index, (reward, _) in zip(active, results, strict=True):
                by_env[index][-1].append((observation[index], action[index], reward))
        trajectories = [
            Trajectory(*map(np.array, zip(*steps, strict=True))) for episodes in by_env for steps in episodes
        ]
        if self.normalizer.observation_moments:
            observations = np.concatenate([trajectory.observation for trajectory in trajectories])
            self.normalizer.update_observations(observations)
        return trajectories

    def set_tasks(self, tasks: Sequence[int], *, held_out: bool = False) -> None:
        """Resets each environment into the task given for it, where it stays. Clears the policy's memory."""
        arguments = {index: (int(task), held_out) for index, task in zip(self._indices, tasks, strict=True)}
        self._envs.call("set_task", arguments)
        self._just_reset, self._memory = set(self._indices), None

    @property
    def n_envs(self) -> int:
        return len(self._indices)

    @property
    def dataset(self) -> "OfflineDataset":
        """The transitions of the spec's `dataset`."""
        assert self._dataset, "Only an algorithm with needs_dataset has one."
        return self._dataset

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

    def _until_episodes_end(self, n: int) -> Iterator[list[int]]:
        """Yields the environments that have not finished their quota of `n` episodes, to be stepped."""
        for index in self._indices:
            if index not in self._just_reset:
                self._envs.call("reset", {index: ()})
                self._mark_reset(index)
        remaining = [len(range(index, n, len(self._envs))) for index in self._indices]
        while active := [index for index in self._indices if remaining[index]]:
            yield active
            for index in active:
                remaining[index] -= index in self._just_reset

    def _step(
        self, policy: Policy, active: list[int]
    ) -> tuple[Array, Any, list[tuple[float, EpisodeEnd | None]]]:
        decision = policy.act(self.normalizer.observations(self._envs.observation), self._memory)
        action = np.array(decision.action, np.float32).reshape(len(self._indices), -1)
        if decision.memory is not None:
            # Inactive environments are between episodes, so their memory stays zero.
            self._memory = np.zeros_like(decision.memory)
            self._memory[active] = decision.memory[active]
        results = self._envs.step(active, action)
        if self._bounds:
            self._bounds.check(self._envs.observation, self.steps_taken + len(active))
        self.steps_taken += len(active)
        heartbeat.beat()
        self._just_reset.difference_update(active)
        for position, (_, end) in enumerate(results):
            if end:
                self.episodes_ended += 1
                self.on_episode(self.steps_taken, end.metrics)
                self._mark_reset(active[position])
        if self._memory is not None and decision.memory is not None and hasattr(policy, "feedback"):
            reward, done = np.array([(reward, bool(end)) for reward, end in results], np.float32).T
            memory = policy.feedback(decision.memory[active], reward, done)
            survives_reset = getattr(policy, "through_episodes", False)
            self._memory[active] = memory if survives_reset else memory * (1 - done[:, None])
        return action, decision.extras, results

    def _asked_info(self) -> dict[str, Array]:
        by_key = zip(*self._call_all("asked_info"), strict=True)
        return {INFO + key: np.array(values) for key, values in zip(self._info_keys, by_key, strict=True)}

    def _mark_reset(self, index: int) -> None:
        self._just_reset.add(index)
        if self._memory is not None:
            self._memory[index] = 0

    def _call_all(self, method: str) -> list[Any]:
        return self._envs.call(method, dict.fromkeys(self._indices, ()))

    def state_dict(self) -> State:
        return {
            "steps_taken": self.steps_taken,
            "episodes_ended": self.episodes_ended,
            "first": np.isin(self._indices, list(self._just_reset)),
            "memory": self._memory,
            # The snapshot format's key for the environments.
            "copies": self._call_all("state_dict"),
        }

    def restore(self, state: State) -> list[str]:
        """Returns why the environments may not go on as they would have. Some may have been reset."""
        self.steps_taken, self.episodes_ended = state["steps_taken"], state["episodes_ended"]
        self._just_reset, self._memory = set(np.flatnonzero(state["first"]).tolist()), state["memory"]
        restored = self._envs.call(
            "restore", {index: (saved,) for index, saved in enumerate(state["copies"])}
        )
        for index, (_, mid_episode) in enumerate(restored):
            if not mid_episode:
                self._mark_reset(index)
        return list(dict.fromkeys(reason for reasons, _ in restored for reason in reasons))[:MAX_REASONS]
