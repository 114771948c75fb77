"""Builds an algorithm for a plan, or brings one back from a snapshot to act or be scored."""

from typing import Any

import gymnasium as gym
import torch

from rlcore.algorithms import registry
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.protocols import Algorithm, MetaLearner
from rlcore.algorithms.common.update_schedule import ReplayConfig
from rlcore.core.errors import SnapshotError
from rlcore.core.randomness import generator
from rlcore.data.normalizer import Normalizer
from rlcore.envs.spaces import ActionCodec, rebuild
from rlcore.snapshots.reader import SnapshotFile
from rlcore.spec.plan import Plan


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


def policy_weight_names(algorithm: Algorithm) -> set[str]:
    """The names in `networks` that its policy needs. Where that cannot be told, all of them."""
    weights, policy = algorithm.networks.state_dict(keep_vars=True), algorithm.policy()
    if isinstance(algorithm, MetaLearner) or not isinstance(policy, torch.nn.Module):
        return set(weights)
    used = set(map(id, policy.state_dict(keep_vars=True).values()))
    return {name for name, tensor in weights.items() if id(tensor) in used}


def load_agent(snapshot: SnapshotFile) -> Agent:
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
        built, needed = agent.algorithm.networks.state_dict(), policy_weight_names(agent.algorithm)
        if missing := needed - weights.keys():
            raise SnapshotError(f"The policy's file is damaged: it lacks {min(missing)}.")
        weights = built | weights
    agent.algorithm.networks.load_state_dict(weights)
    agent.normalizer.load_state_dict(snapshot.section("normalizer"))
    return agent
