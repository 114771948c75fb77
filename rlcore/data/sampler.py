"""The one place that steps environments, counts steps and records episodes."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rlcore.core import heartbeat
from rlcore.core.errors import DivergedError
from rlcore.core.protocols import Array, Policy, State
from rlcore.core.transitions import Episode, Trajectory, Transitions
from rlcore.data.normalizer import Normalizer
from rlcore.envs.resumable import EpisodeEnd
from rlcore.envs.vector import VecEnv

if TYPE_CHECKING:
    from rlcore.data.datasets.offline import OfflineDataset


class Sampler:
    """Policies see normalised observations. The transitions that come back hold raw ones."""

    def __init__(
        self, copies: VecEnv, normalizer: Normalizer, recordings: "OfflineDataset | None" = None
    ) -> None:
        self.normalizer = normalizer
        self._recordings = recordings
        self.steps_taken = 0
        self.episodes_ended = 0
        self.on_episode: Callable[[Episode], None] = lambda episode: None
        self.on_success: Callable[[bool], None] = lambda success: None
        """At the end of each episode of a task family that says whether it succeeded."""
        self._copies = copies
        self._everyone = list(range(len(copies)))
        self._call_all("reset")
        self._beginning = set(self._everyone)
        """The copies that have not yet acted in their episode."""
        self._memory: Array | None = None
        self._unreported: list[Episode] = []

    def steps(self, policy: Policy, n: int, *, until_episode_ends: bool = False) -> Transitions:
        """Steps every copy `n` times, then lets the normaliser learn from what it saw."""
        current = self._copies.observation
        seen = np.empty((n + 1, *current.shape), np.float32)
        flags = np.zeros((3, n + 1, len(current)), bool)
        first, terminated, truncated = flags[0], flags[1], flags[2]
        for index in self._beginning:
            first[0, index] = True
        seen[0] = current
        actions, rewards, all_extras, endings = [], [], [], []
        for time in range(n):
            action, extras, outcomes = self._step(policy, self._everyone)
            seen[time + 1] = current
            actions.append(action)
            all_extras.append(extras)
            rewards.append([reward for reward, _ in outcomes])
            if self._beginning:
                endings += [(time, index, outcomes[index][1]) for index in self._beginning]
                if until_episode_ends:
                    n = time + 1
                    break
        reached = seen[1 : n + 1].copy()
        for time, index, ending in endings:
            assert ending
            reached[time, index], terminated[time, index], truncated[time, index] = ending[:3]
            first[time + 1, index] = True
        transitions = Transitions(
            seen[:n],
            np.array(actions),
            np.array(rewards, np.float32),
            reached,
            terminated[:n],
            truncated[:n],
            first[:n],
            {name: np.array([row[name] for row in all_extras]) for name in all_extras[0]},
        )
        self.normalizer.update(transitions)
        return transitions

    def episodes(self, policy: Policy, n: int) -> list[Episode]:
        """Plays exactly `n` whole episodes. One that is under way is dropped, and the normaliser rests.

        Each copy's share is fixed beforehand. Taking the first `n` to end would favour short episodes.
        """
        already = len(self._unreported)
        for playing in self._shares(n):
            self._step(policy, playing)
        return self._unreported[already:]

    def trajectories(self, policy: Policy, n: int) -> list[Trajectory]:
        """As `episodes`, but with their steps, and the normaliser learns. They come copy by copy."""
        played: list[list[list[tuple[Array, Array, float]]]] = [[] for _ in self._everyone]
        for playing in self._shares(n):
            seen = self._copies.observation.copy()
            for index in self._beginning.intersection(playing):
                played[index].append([])
            action, _, outcomes = self._step(policy, playing)
            for index, (reward, _) in zip(playing, outcomes, strict=True):
                played[index][-1].append((seen[index], action[index], reward))
        whole = [Trajectory(*map(np.array, zip(*steps, strict=True))) for own in played for steps in own]
        if self.normalizer.observation_moments:
            self.normalizer.see(np.concatenate([trajectory.observation for trajectory in whole]))
        return whole

    def set_tasks(self, tasks: Sequence[int], *, held_out: bool = False) -> None:
        """Each copy begins an episode of the task with its index, and stays with that. Memory is cleared."""
        arguments = {index: (int(task), held_out) for index, task in zip(self._everyone, tasks, strict=True)}
        self._copies.call("set_task", arguments)
        self._beginning, self._memory = set(self._everyone), None

    @property
    def copies(self) -> int:
        return len(self._everyone)

    @property
    def recordings(self) -> "OfflineDataset":
        """The transitions of the spec's `dataset`."""
        assert self._recordings, "Only an algorithm with needs_dataset has one."
        return self._recordings

    def count_updates(self, updates: int) -> None:
        """For an algorithm that steps no environment, and so has its budget in updates."""
        self.steps_taken += updates

    def require_finite(self, *samples: Array) -> None:
        """For an algorithm whose weights would not show it."""
        if not all(np.isfinite(own).all() for own in samples):
            raise DivergedError(
                f"The environment gave NaN or infinity by step {self.steps_taken:,}. "
                "Check that its rewards and observations are finite."
            )

    def _shares(self, n: int) -> Iterator[list[int]]:
        """The copies that still owe some of `n` episodes, for the caller to step."""
        for index in self._everyone:
            if index not in self._beginning:
                self._copies.call("reset", {index: ()})
                self._begin(index)
        owed = [len(range(index, n, len(self._copies))) for index in self._everyone]
        while playing := [index for index in self._everyone if owed[index]]:
            yield playing
            for index in playing:
                owed[index] -= index in self._beginning

    def _step(
        self, policy: Policy, playing: list[int]
    ) -> tuple[Array, Any, list[tuple[float, EpisodeEnd | None]]]:
        decision = policy.act(self.normalizer.observations(self._copies.observation), self._memory)
        action = np.array(decision.action, np.float32).reshape(len(self._everyone), -1)
        if decision.memory is not None:
            # Copies that sit this step out are between episodes, so their memory stays blank.
            self._memory = np.zeros_like(decision.memory)
            self._memory[playing] = decision.memory[playing]
        outcomes = self._copies.step(playing, action)
        self.steps_taken += len(playing)
        heartbeat.beat()
        self._beginning.difference_update(playing)
        for place, (_, ending) in enumerate(outcomes):
            if ending:
                self.episodes_ended += 1
                self._unreported.append(Episode(self.steps_taken, ending.total_reward, ending.length))
                self.on_episode(self._unreported[-1])
                if ending.success is not None:
                    self.on_success(ending.success)
                self._begin(playing[place])
        if self._memory is not None and decision.memory is not None and hasattr(policy, "feedback"):
            reward, ended = np.array([(reward, bool(end)) for reward, end in outcomes], np.float32).T
            heard = policy.feedback(decision.memory[playing], reward, ended)
            kept = getattr(policy, "through_episodes", False)
            self._memory[playing] = heard if kept else heard * (1 - ended[:, None])
        return action, decision.extras, outcomes

    def _begin(self, index: int) -> None:
        self._beginning.add(index)
        if self._memory is not None:
            self._memory[index] = 0

    def _call_all(self, method: str) -> list[Any]:
        return self._copies.call(method, dict.fromkeys(self._everyone, ()))

    @property
    def has_episodes(self) -> bool:
        return bool(self._unreported)

    def take_episodes(self) -> list[Episode]:
        """The episodes that ended since the last call."""
        episodes, self._unreported = self._unreported, []
        return episodes

    def state_dict(self) -> State:
        return {
            "steps_taken": self.steps_taken,
            "episodes_ended": self.episodes_ended,
            "first": np.isin(self._everyone, list(self._beginning)),
            "memory": self._memory,
            "copies": self._call_all("state_dict"),
        }

    def restore(self, state: State) -> bool:
        """Whether every copy is back where it was. The others begin fresh episodes."""
        self.steps_taken, self.episodes_ended = state["steps_taken"], state["episodes_ended"]
        self._beginning, self._memory = set(np.flatnonzero(state["first"]).tolist()), state["memory"]
        restored = self._copies.call("restore", {index: (own,) for index, own in enumerate(state["copies"])})
        for index, same in enumerate(restored):
            if not same:
                self._begin(index)
        return all(restored)
