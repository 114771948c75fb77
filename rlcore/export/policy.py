"""A snapshot's policy, to act with in Python."""

import logging
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from rlcore.algorithms.agent import Agent, load_agent
from rlcore.core.errors import StepError
from rlcore.core.protocols import Array, Decision
from rlcore.core.references import trust_snapshot
from rlcore.envs import catalog, wrapper_statistics
from rlcore.envs.action_masks import KEY, MaskReader
from rlcore.envs.multi_agent.team import Team, action_mask_in
from rlcore.envs.spaces import ActionCodec, flatten_observation
from rlcore.export import preprocessing
from rlcore.planning.requirements import is_multi_agent
from rlcore.snapshots.reader import SnapshotFile
from rlcore.spec.experiment import ExperimentSpec

log = logging.getLogger(__name__)


class TrainedPolicy:
    """Takes observations as the run's outermost wrapper gives them, and gives actions as it takes them."""

    def __init__(self, agent: Agent, spec: ExperimentSpec) -> None:
        self.observation_space, self.action_space = agent.observation_space, agent.action_space
        self.wrappers = preprocessing.required_wrappers(spec, agent)
        """What must be applied to the bare environment, innermost first. `make_env` does it."""
        self._policy, self._normalizer = agent.algorithm.policy(), agent.normalizer
        self._agent, self._spec, self._codec = agent, spec, ActionCodec(agent.action_space)
        self._memory: Array | None = None
        self._warned_of_masks = False

    def __call__(self, observation: Any, action_mask: Any = None) -> Any:
        """The action for one observation. A recurrent policy remembers it until `reset`."""
        decision = self.act([observation], self._memory, None if action_mask is None else [action_mask])
        self._memory = decision.memory
        return decision.action[0]

    def make_env(self, *, trust_code: bool = False, **env_args: Any) -> gym.Env[Any, Any]:
        """The run's environment with its `wrappers`, whose running statistics are the training's, frozen."""
        config = self._spec.acting_env
        with trust_snapshot(trust_code, config.env, *(wrapper.name for wrapper in config.wrappers)):
            env = catalog.env_factory(config.model_copy(update={"env_args": config.env_args | env_args}))()
        wrapper_statistics.load(env, self._agent.wrapper_statistics, frozen=True)
        return env

    def feedback(self, reward: float, ended: bool = False) -> None:
        """Call it after each step for rl2, which adapts to its rewards. Other policies ignore it."""
        if self._memory is not None and hasattr(self._policy, "feedback"):
            self._memory = self._policy.feedback(self._memory, *np.array([[reward], [ended]], np.float32))

    def reset(self) -> None:
        """Call it when an episode begins."""
        self._memory = None

    def act(
        self,
        observation: Sequence[Any] | Array,
        memory: Array | None = None,
        action_mask: Sequence[Any] | Array | None = None,
    ) -> Decision:
        """The actions for a batch of observations: an array, or a list for Dict and Tuple actions."""
        flat = np.array([flatten_observation(self.observation_space, row) for row in observation])
        if flat.shape[1:] != (gym.spaces.flatdim(self.observation_space),):
            raise ValueError(
                f"act takes a batch from {self.observation_space}. For one, call the policy itself."
            )
        if self._agent.mask_size:
            flat = np.hstack([flat, self._masks(observation, action_mask)], dtype=np.float32)
        elif action_mask is not None:
            raise ValueError("This policy was trained without action masks, so it cannot honour one.")
        decision = self._policy.act(self._normalizer.observations(flat), memory)
        rows = np.asarray(decision.action, dtype=np.float32).reshape(len(flat), -1)
        actions = [self._codec.decode(row) for row in rows]
        return decision._replace(action=actions if self.action_space.shape is None else np.array(actions))

    def _masks(self, observations: Sequence[Any] | Array, given: Sequence[Any] | Array | None) -> Array:
        space, reader = self.observation_space, MaskReader(self.action_space)
        if given is None and isinstance(space, gym.spaces.Dict) and KEY in space.spaces:
            # The newest of a stack of frames.
            stacked = (self._spec.frame_stack or 1) > 1
            given = [row[KEY][-1] if stacked else row[KEY] for row in observations]
        if given is None:
            if not self._warned_of_masks:
                log.warning(
                    "This policy was trained with action masks. Without action_mask, it may act illegally."
                )
            self._warned_of_masks = True
            return np.ones((len(observations), reader.size))
        try:
            return np.array([reader.legal(mask) for mask in given])
        except StepError as error:
            raise ValueError(f"The policy was given {error}.") from None

    def export_onnx(self, path: str | PathLike[str]) -> None:
        """Writes a graph that does what `act` does, once onnxruntime agrees with it."""
        from rlcore.export.onnx import export

        export(self._agent, self.act, self.wrappers, Path(path))


class TrainedTeam(TrainedPolicy):
    """Of several agents. It takes and gives dictionaries by agent, as PettingZoo's parallel API has them."""

    def __init__(self, agent: Agent, spec: ExperimentSpec) -> None:
        super().__init__(agent, spec)
        self._team = Team.of(agent.observation_space, agent.action_space)

    def __call__(self, observation: Mapping[Any, Any], action_mask: Mapping[Any, Any] | None = None) -> Any:
        """An action for each agent that has an observation. `action_mask` has masks by agent, or `infos`."""
        if unknown := [agent for agent in observation if str(agent) not in self._team.agents]:
            raise ValueError(f"{unknown[0]} is none of this policy's agents: {', '.join(self._team.agents)}.")
        masks = {
            str(agent): self._mask_of(own, (action_mask or {}).get(agent))
            for agent, own in observation.items()
        }
        try:
            joint = self._team.joint_observation(
                {str(agent): own for agent, own in observation.items()}, masks
            )
        except StepError as error:
            raise ValueError(str(error)) from None
        actions = super().__call__(joint)
        return {agent: actions[str(agent)] for agent in observation}

    def _mask_of(self, observation: Any, given: Any) -> Any:
        if not (given is None or isinstance(given, Mapping)):
            return given
        return None if self._spec.action_masks is False else action_mask_in(observation, given)

    def make_env(self, *, trust_code: bool = False, **env_args: Any) -> Any:
        """The run's PettingZoo environment."""
        joint: Any = super().make_env(trust_code=trust_code, **env_args).unwrapped
        return joint.parallel_env


def load_policy(path: str | PathLike[str], *, trust_code: bool = False) -> TrainedPolicy:
    """A snapshot's policy, on the CPU. It needs neither a server nor the environment.

    A snapshot of a user's own algorithm or encoder names a module to import, and so needs `trust_code`.
    """
    snapshot = SnapshotFile(Path(path))
    with trust_snapshot(trust_code, *snapshot.manifest.plan.spec.policy_names):
        agent = load_agent(snapshot)
        kind = TrainedTeam if is_multi_agent(type(agent.algorithm)) else TrainedPolicy
        policy = kind(agent, snapshot.manifest.plan.spec)
    if policy.wrappers:
        has_statistics = bool(wrapper_statistics.moments(agent.wrapper_statistics))
        log.warning("%s policy.make_env() does that.", preprocessing.advice(policy.wrappers, has_statistics))
    return policy
