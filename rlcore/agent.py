"""Builds an algorithm for a plan, or brings one back from a snapshot to act or be scored."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from os import PathLike
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from rlcore import evaluation, references, registry
from rlcore.context import Context
from rlcore.envs.spaces import ActionCodec, flatten_observation, rebuild
from rlcore.errors import SnapshotError, refusal
from rlcore.normalizer import Normalizer
from rlcore.protocols import Adaptive, Algorithm, Array, Decision
from rlcore.randomness import generator
from rlcore.snapshots.reader import SnapshotFile
from rlcore.spec.experiment import Evaluation
from rlcore.spec.fields import validate
from rlcore.spec.plan import Plan
from rlcore.update_schedule import ReplayConfig


class Agent:
    """An algorithm with the normaliser that its policy was trained behind."""

    def __init__(
        self,
        plan: Plan,
        observation_space: gym.Space[Any],
        action_space: gym.Space[Any],
        device: str = "cpu",
        compiled: bool = False,
    ) -> None:
        algorithm = registry.find_algorithm(plan.spec.algorithm)
        self.config = registry.config_of(plan.spec)
        self.observation_space, self.action_space = observation_space, action_space
        self.normalizer = Normalizer(self.config, gym.spaces.flatdim(observation_space))
        # With the config's values, so that a setting newer than a stored plan has its default.
        spec = plan.spec.model_copy(update={"params": self.config.model_dump(mode="json")})
        context = Context(
            observation_space,
            ActionCodec(action_space),
            torch.device(device),
            plan.model_copy(update={"spec": spec}),
            compiled,
        )
        # Modules draw their first weights from torch's global generator, on the CPU.
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(generator(plan.seed, "weights").integers(2**63)))
            self.algorithm = algorithm(self.config, context)


def acting_weights(algorithm: Algorithm) -> set[str]:
    """The names in `networks` that its policy needs. Where that cannot be told, all of them."""
    weights, policy = algorithm.networks.state_dict(keep_vars=True), algorithm.policy()
    if isinstance(algorithm, Adaptive) or not isinstance(policy, torch.nn.Module):
        return set(weights)
    used = set(map(id, policy.state_dict(keep_vars=True).values()))
    return {name for name, tensor in weights.items() if id(tensor) in used}


def restored(snapshot: SnapshotFile) -> Agent:
    """To act, not to train."""
    spaces, plan = snapshot.section("spaces"), snapshot.manifest.plan
    if isinstance(registry.config_of(plan.spec), ReplayConfig):
        # The machine that acts may not be able to set a full replay's memory aside.
        spec = plan.spec.model_copy(update={"params": plan.spec.params | {"buffer_size": 1}})
        plan = plan.model_copy(update={"spec": spec})
    agent = Agent(plan, rebuild(spaces["observation"]), rebuild(spaces["action"]))
    weights = snapshot.section("networks")
    if snapshot.policy_only:
        # A weight that the policy needs is never left as it was built: its absence is an error.
        built, needed = agent.algorithm.networks.state_dict(), acting_weights(agent.algorithm)
        if missing := needed - weights.keys():
            raise SnapshotError(f"The policy's file is damaged: it lacks {min(missing)}.")
        weights = built | weights
    agent.algorithm.networks.load_state_dict(weights)
    agent.normalizer.load_state_dict(snapshot.section("normalizer"))
    return agent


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
        from rlcore.onnx_export import export

        export(self._agent, Path(path))


def load_policy(path: str | PathLike[str], *, trust_code: bool = False) -> TrainedPolicy:
    """A snapshot's policy, on the CPU. It needs neither a server nor the environment.

    A snapshot of a user's own algorithm names a module to import, and so needs `trust_code`.
    """
    snapshot = SnapshotFile(Path(path))
    with trust(trust_code, snapshot.manifest.plan.spec.algorithm):
        return TrainedPolicy(restored(snapshot))


def trust(given: bool, *names: str) -> AbstractContextManager[None]:
    if not given and (own := list(filter(references.is_reference, names))):
        raise SnapshotError(f"The snapshot would import {own[0]}. If you trust it, pass trust_code=True.")
    return references.trusted() if given else nullcontext()


def evaluate(
    path: str | PathLike[str],
    *,
    episodes: int | None = None,
    envs: int | None = None,
    seed: int | None = None,
    trust_code: bool = False,
) -> list[float]:
    """The returns of a snapshot's policy. By default it repeats the run's own evaluation at that step."""
    snapshot = SnapshotFile(Path(path))
    plan = snapshot.manifest.plan
    given = {name: value for name, value in {"episodes": episodes, "envs": envs}.items() if value is not None}
    settings = validate(Evaluation, plan.spec.evaluation.model_dump() | given)
    if not settings.episodes:
        raise refusal("episodes", "Give at least 1.")
    spec = plan.spec.model_copy(update={"evaluation": settings})
    own_seed = plan.seed if seed is None else seed
    with trust(trust_code, *spec.names):
        return evaluation.returns_of(
            evaluation.play(restored(snapshot), spec, own_seed, snapshot.manifest.step)
        )
