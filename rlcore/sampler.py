"""The one place that steps environments, counts steps and records episodes."""

from functools import partial
from typing import Any

import numpy as np

from rlcore import pulse
from rlcore.envs import catalog
from rlcore.envs.copy import EnvCopy, Outcome
from rlcore.envs.vector import Copies, LocalCopies, SubprocessCopies
from rlcore.normalizer import Normalizer
from rlcore.protocols import Array, Policy, State
from rlcore.spec.experiment import ExperimentSpec
from rlcore.transitions import Episode, Transitions


def open_copies(
    spec: ExperimentSpec, seeds: list[np.random.Generator], subprocesses: bool, max_length: int | None = None
) -> Copies:
    env = catalog.usable_spec(spec.env)
    factories = [partial(EnvCopy, env, spec.env_args, own, max_length) for own in seeds]
    return SubprocessCopies(factories) if subprocesses else LocalCopies(factories)


class Sampler:
    """Policies see normalised observations. The transitions that come back hold raw ones."""

    def __init__(self, copies: Copies, normalizer: Normalizer) -> None:
        self.normalizer = normalizer
        self.steps_taken = 0
        self.episodes_ended = 0
        self._copies = copies
        self._everyone = list(range(len(copies)))
        self._observation = np.stack(self._call_all("reset"))
        self._first = np.ones(len(copies), dtype=bool)
        self._memory: Array | None = None
        self._unreported: list[Episode] = []

    def steps(self, policy: Policy, n: int, *, until_episode_ends: bool = False) -> Transitions:
        """Steps every copy `n` times, then lets the normaliser learn from what it saw."""
        rows = []
        for _ in range(n):
            observation, first = self._observation.copy(), self._first.copy()
            action, extras, outcomes = self._step(policy, self._everyone)
            rows.append((observation, action, first, extras, outcomes))
            if until_episode_ends and self._first.any():
                break
        observations, actions, firsts, all_extras, results = zip(*rows, strict=True)
        transitions = Transitions(
            observation=np.array(observations),
            action=np.array(actions),
            reward=np.array([[outcome.reward for outcome in row] for row in results], np.float32),
            next_observation=np.array([[outcome.next_observation for outcome in row] for row in results]),
            terminated=np.array([[outcome.terminated for outcome in row] for row in results]),
            truncated=np.array([[outcome.truncated for outcome in row] for row in results]),
            first=np.array(firsts),
            extras={name: np.array([row[name] for row in all_extras]) for name in all_extras[0]},
        )
        self.normalizer.update(transitions)
        return transitions

    def episodes(self, policy: Policy, n: int) -> list[Episode]:
        """Plays exactly `n` whole episodes. One that is under way is dropped, and the normaliser rests.

        Each copy's share is fixed beforehand. Taking the first `n` to end would favour short episodes.
        """
        for index in np.flatnonzero(~self._first).tolist():
            self._begin(index, self._copies.call("reset", {index: ()})[0])
        owed = [len(range(index, n, len(self._copies))) for index in self._everyone]
        already = len(self._unreported)
        while playing := [index for index in self._everyone if owed[index]]:
            self._step(policy, playing)
            for index in playing:
                owed[index] -= int(self._first[index])
        return self._unreported[already:]

    def _step(self, policy: Policy, playing: list[int]) -> tuple[Array, Any, list[Outcome]]:
        decision = policy.act(self.normalizer.observations(self._observation), self._memory)
        action = np.array(decision.action, dtype=np.float32).reshape(len(self._everyone), -1)
        if decision.memory is not None:
            # Copies that sit this step out are between episodes, so their memory stays blank.
            self._memory = np.zeros_like(decision.memory)
            self._memory[playing] = decision.memory[playing]
        outcomes: list[Outcome] = self._copies.call("step", {index: (action[index],) for index in playing})
        self.steps_taken += len(playing)
        pulse.beat()
        for index, outcome in zip(playing, outcomes, strict=True):
            if outcome.episode:
                self.episodes_ended += 1
                self._unreported.append(Episode(self.steps_taken, *outcome.episode))
                self._begin(index, outcome.observation)
            else:
                self._observation[index], self._first[index] = outcome.observation, False
        return action, decision.extras, outcomes

    def _begin(self, index: int, observation: Array) -> None:
        self._observation[index], self._first[index] = observation, True
        if self._memory is not None:
            self._memory[index] = 0

    def _call_all(self, method: str) -> list[Any]:
        return self._copies.call(method, dict.fromkeys(self._everyone, ()))

    def take_episodes(self) -> list[Episode]:
        """The episodes that ended since the last call."""
        episodes, self._unreported = self._unreported, []
        return episodes

    def state_dict(self) -> State:
        return {
            "steps_taken": self.steps_taken,
            "episodes_ended": self.episodes_ended,
            "first": self._first,
            "memory": self._memory,
            "copies": self._call_all("state_dict"),
        }

    def restore(self, state: State) -> bool:
        """Whether every copy is back where it was. The others begin fresh episodes."""
        self.steps_taken, self.episodes_ended = state["steps_taken"], state["episodes_ended"]
        self._first, self._memory = state["first"], state["memory"]
        restored = self._copies.call("restore", {index: (own,) for index, own in enumerate(state["copies"])})
        for index, (observation, same) in enumerate(restored):
            self._observation[index] = observation
            if not same:
                self._begin(index, observation)
        return all(same for _, same in restored)
