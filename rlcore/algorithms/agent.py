"""Builds an algorithm for a plan, or loads one from a snapshot to act or be evaluated."""

from typing import Any, cast

import gymnasium as gym
import torch

from rlcore.algorithms import registry
from rlcore.algorithms.common.config import (
    AlgorithmConfig,
    DiscountedConfig,
    NetworkConfig,
    OffPolicyConfig,
    RolloutConfig,
)
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.observation_dtype import observation_dtype
from rlcore.algorithms.common.protocols import Algorithm, MetaLearner
from rlcore.algorithms.extension.host import Extensions
from rlcore.core.errors import RLCoreError, SnapshotError
from rlcore.core.protocols import State, Stateful
from rlcore.core.randomness import generator
from rlcore.core.state import TrainingState
from rlcore.data.life_loss import LIVES
from rlcore.data.normalizer import Normalizer
from rlcore.data.sampler import Sampler
from rlcore.envs.action_masks import mask_size
from rlcore.envs.observations import ObservationBounds
from rlcore.envs.spaces import ActionCodec, rebuild
from rlcore.envs.vector.protocol import VecEnv
from rlcore.snapshots.reader import SnapshotFile
from rlcore.spec.experiment import ExperimentSpec
from rlcore.spec.plan import Plan


class Agent:
    """An algorithm with the normalizer and the wrappers' statistics that its policy was trained with."""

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
        self.mask_size = mask_size(action_space) if plan.spec.action_masks else 0
        self.normalizer = make_normalizer(self.config, gym.spaces.flatdim(observation_space), self.mask_size)
        if getattr(algorithm, "multi_agent", False):
            # Agents that share weights must share statistics too, which only their algorithm can see to.
            self.normalizer.observation_moments = None
        self.observation_dtype = observation_dtype(algorithm, self.config, observation_space)
        self.wrapper_statistics: State = {}
        """Those of the first training environment, for wrappers such as NormalizeObservation."""
        context = Context(
            observation_space,
            ActionCodec(action_space),
            torch.device(device),
            plan,
            self.config,
            compiled,
            self.observation_dtype,
        )
        # Modules draw their initial weights from torch's global generator, on the CPU.
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(generator(plan.seed, "weights").integers(2**63)))
            self.algorithm = algorithm(self.config, context)
            self.extensions = None
            if specs := plan.spec.extensions:
                self.extensions = Extensions(specs, context, self.config, self.algorithm.networks)
        self.steps = [*context.built.steps.values(), *(self.extensions.steps if self.extensions else ())]

    def sampler(self, envs: VecEnv, dataset: Any = None, bounds: ObservationBounds | None = None) -> Sampler:
        """The one to train with."""
        options = self.info_keys, self.extensions, self._terminal_on_life_loss
        return Sampler(envs, self.normalizer, dataset, bounds, *options)

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        if not self.extensions:
            return self.algorithm.iterate(sampler)
        self.extensions.before_iteration(sampler)
        metrics = self.algorithm.iterate(sampler)
        self.extensions.after_iteration(sampler)
        return metrics

    @property
    def _terminal_on_life_loss(self) -> bool:
        return isinstance(self.config, NetworkConfig) and getattr(self.config, "terminal_on_life_loss", False)

    @property
    def info_keys(self) -> tuple[str, ...]:
        """The keys of `info` that the algorithm, its replay buffer or an extension asks for."""
        asked = [getattr(owner, "info_keys", ()) for owner in (self.algorithm, self.config, self.extensions)]
        asked += [[LIVES]] * self._terminal_on_life_loss
        return tuple(dict.fromkeys(key for keys in asked for key in keys))

    @property
    def state(self) -> Stateful:
        """The algorithm's training state: the `state` that it declares, unless it has methods for that."""
        algorithm: Any = self.algorithm
        # One that is a torch module inherits a `state_dict` of its weights alone.
        if getattr(algorithm.__class__, "state_dict", None) not in (None, torch.nn.Module.state_dict):
            return cast(Stateful, algorithm)
        if not isinstance(state := getattr(algorithm, "state", None), TrainingState):
            raise RLCoreError(
                f"{algorithm.name} declares no training state. In its constructor, set "
                "self.state = rlcore.TrainingState(networks=self.networks, ...)."
            )
        return state


def make_normalizer(config: AlgorithmConfig, observation_size: int, mask_size: int = 0) -> Normalizer:
    observations = observation_size if config.normalize_observations else None
    if not isinstance(config, DiscountedConfig | RolloutConfig | OffPolicyConfig):
        return Normalizer(config.n_envs, observations, mask_size=mask_size)
    gamma = config.gamma if config.normalize_rewards else None
    return Normalizer(config.n_envs, observations, gamma, config.clip_rewards, mask_size)


def policy_weight_names(algorithm: Algorithm) -> set[str]:
    """The names in `networks` that its policy needs. Where that cannot be told, all of them."""
    weights, policy = algorithm.networks.state_dict(keep_vars=True), algorithm.policy()
    if isinstance(algorithm, MetaLearner) or not isinstance(policy, torch.nn.Module):
        return set(weights)
    used = set(map(id, policy.state_dict(keep_vars=True).values()))
    return {name for name, tensor in weights.items() if id(tensor) in used}


def _for_acting(spec: ExperimentSpec) -> ExperimentSpec:
    """Without what only training needs, whose code and memory the machine that acts may lack."""
    config, params = registry.config_of(spec), spec.params
    if isinstance(config, NetworkConfig):
        params = {name: params[name] for name in params.keys() - {"optimizer", "optimizer_args"}}
    params = params | ({"buffer_size": 1} if isinstance(config, OffPolicyConfig) else {})
    return spec.model_copy(update={"params": params, "extensions": ()})


def load_agent(snapshot: SnapshotFile) -> Agent:
    """An agent that can act. It lacks the rest of the training state."""
    spaces, plan = snapshot.section("spaces"), snapshot.manifest.plan
    plan = plan.model_copy(update={"spec": _for_acting(plan.spec)})
    agent = Agent(plan, rebuild(spaces["observation"]), rebuild(spaces["action"]))
    agent.algorithm.networks.eval()
    weights = snapshot.section("networks")
    if snapshot.policy_only:
        # A weight that the policy needs is never left as it was built: its absence is an error.
        built, needed = agent.algorithm.networks.state_dict(), policy_weight_names(agent.algorithm)
        if missing := needed - weights.keys():
            raise SnapshotError(f"The policy's file is damaged: it lacks {min(missing)}.")
        weights = built | weights
    agent.algorithm.networks.load_state_dict(weights)
    agent.normalizer.load_state_dict(snapshot.section("normalizer"))
    agent.wrapper_statistics = (
        snapshot.section("wrappers") if "wrappers" in snapshot.manifest.sections else {}
    )
    return agent
