"""A snapshot's policy, to act with in Python."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from rlcore.algorithms.agent import Agent, load_agent
from rlcore.core.protocols import Array, Decision
from rlcore.core.references import trust_snapshot
from rlcore.envs.spaces import ActionCodec, flatten_observation
from rlcore.snapshots.reader import SnapshotFile


class TrainedPolicy:
    """Takes observations as the environment gives them, and gives actions as it takes them."""

    def __init__(self, agent: Agent) -> None:
        self.observation_space, self.action_space = agent.observation_space, agent.action_space
        self._policy, self._normalizer = agent.algorithm.policy(), agent.normalizer
        self._agent, self._codec = agent, ActionCodec(agent.action_space)
        self._memory: Array | None = None

    def __call__(self, observation: Any) -> Any:
        """The action for one observation. A recurrent policy remembers it until `reset`."""
        decision = self.act([observation], self._memory)
        self._memory = decision.memory
        return decision.action[0]

    def feedback(self, reward: float, ended: bool = False) -> None:
        """Call it after each step for rl2, which adapts to its rewards. Other policies ignore it."""
        if self._memory is not None and hasattr(self._policy, "feedback"):
            self._memory = self._policy.feedback(self._memory, *np.array([[reward], [ended]], np.float32))

    def reset(self) -> None:
        """Call it when an episode begins."""
        self._memory = None

    def act(self, observation: Sequence[Any] | Array, memory: Array | None = None) -> Decision:
        """The actions for a batch of observations: an array, or a list for Dict and Tuple actions."""
        flat = np.array([flatten_observation(self.observation_space, row) for row in observation])
        if flat.shape[1:] != (gym.spaces.flatdim(self.observation_space),):
            raise ValueError(
                f"act takes a batch from {self.observation_space}. For one, call the policy itself."
            )
        decision = self._policy.act(self._normalizer.observations(flat), memory)
        rows = np.asarray(decision.action, dtype=np.float32).reshape(len(flat), -1)
        actions = [self._codec.decode(row) for row in rows]
        return decision._replace(action=actions if self.action_space.shape is None else np.array(actions))

    def export_onnx(self, path: str | PathLike[str]) -> None:
        """Writes a graph from raw observations to actions, once onnxruntime agrees with it."""
        from rlcore.export.onnx import export

        export(self._agent, self.act, Path(path))


def load_policy(path: str | PathLike[str], *, trust_code: bool = False) -> TrainedPolicy:
    """A snapshot's policy, on the CPU. It needs neither a server nor the environment.

    A snapshot of a user's own algorithm names a module to import, and so needs `trust_code`.
    """
    snapshot = SnapshotFile(Path(path))
    with trust_snapshot(trust_code, snapshot.manifest.plan.spec.algorithm):
        return TrainedPolicy(load_agent(snapshot))
