"""What an algorithm's constructor receives: the spaces, the device, and factories for its parts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Dict, MultiBinary, Space, Tuple, flatdim
from torch import Tensor, nn

from rlcore.algorithms.common.config import AlgorithmConfig, NetworkConfig
from rlcore.algorithms.common.network_options import Role, hidden_widths, layer_options, optimizer_of
from rlcore.core import gpu_shares, schedules
from rlcore.core.errors import spec_error
from rlcore.core.randomness import generator
from rlcore.core.references import is_reference
from rlcore.data.replay.observations import DeviceObservationStorage, ObservationStorage
from rlcore.data.replay.uniform import ReplayBuffer
from rlcore.envs import catalog
from rlcore.envs.action_masks import mask_size
from rlcore.envs.images import chosen_encoder
from rlcore.envs.layers import Env
from rlcore.envs.multi_agent.team import Team
from rlcore.envs.spaces import ActionCodec, stored_bytes
from rlcore.nn.encoders import Encoder
from rlcore.nn.masks import ActionMask, DropMask
from rlcore.nn.modes import Detached, needs_training_mode
from rlcore.nn.networks import Ensemble, StackedNetworks, mlp, orthogonal_init, output_features
from rlcore.nn.own_encoder import OwnEncoder
from rlcore.optim.gradient_step import GradientStep, Loss
from rlcore.optim.optimizers import OptimizerSpec
from rlcore.spec.plan import Plan


@dataclass(frozen=True)
class Features:
    """Call it on flat observations, for `size` features of each."""

    role: Role
    layers: nn.Module
    size: int

    def __call__(self, observation: Tensor) -> Tensor:
        features: Tensor = self.layers(observation)
        return features


@dataclass
class Built:
    """What a context has made, for extensions to find."""

    encoders: list[Encoder | OwnEncoder] = field(default_factory=list)
    features: list[Features] = field(default_factory=list)
    steps: dict[str, GradientStep] = field(default_factory=dict)
    """By the names of their losses."""


@dataclass(frozen=True)
class Context:
    """It has the `observation_space`, the `actions` and the `device`, and makes an algorithm's parts."""

    observation_space: Space[Any]
    actions: ActionCodec
    device: torch.device
    _plan: Plan
    _config: AlgorithmConfig
    _compiled: bool
    _observation_dtype: type = np.float32
    built: Built = field(default_factory=Built)

    @property
    def observation_size(self) -> int:
        """Of a flat observation, with the action mask at its end if there is one."""
        return flatdim(self.flat_space)

    @property
    def action_mask(self) -> ActionMask:
        """Call it on logits or Q-values, with their observations. With no mask it changes nothing."""
        return ActionMask(mask_size(self.actions.space) if self._plan.spec.action_masks else 0)

    @property
    def flat_space(self) -> Space[Any]:
        """All that a flat observation holds."""
        size = self.action_mask.size
        return Tuple([self.observation_space, MultiBinary(size)]) if size else self.observation_space

    @property
    def training_tasks(self) -> int:
        """The number of training tasks: 0 unless the environment is a task family. For use in `iterate`."""
        return catalog.inspect(self._plan.spec).tasks.training

    @property
    def observed_tasks(self) -> int:
        """The length of the one-hot task id that ends a flat observation: 0 without `observe_task`."""
        space = self.observation_space
        return flatdim(space["task"]) if self._plan.spec.observe_task and isinstance(space, Dict) else 0

    @property
    def team(self) -> Team:
        """The agents of a multi-agent environment, for an algorithm that sets `multi_agent`."""
        return Team.of(self.observation_space, self.actions.space)

    def with_spaces(self, observation_space: Space[Any], action_space: Space[Any]) -> "Context":
        """One that makes networks for other spaces, such as those of one agent."""
        return replace(
            self, observation_space=observation_space, actions=ActionCodec(action_space), built=Built()
        )

    @property
    def warm_started(self) -> bool:
        """Whether the networks come from `start_from`."""
        return bool(self._plan.spec.start_from)

    def generator(self, name: str) -> np.random.Generator:
        """A random stream fixed by the run's seed and `name`. The algorithm saves it with its state."""
        return generator(self._plan.seed, "algorithm", name)

    def encoder(self, config: NetworkConfig, role: Role = "critic") -> tuple[list[nn.Module], int]:
        """The layers before an MLP, if any, and the number of features that an observation becomes."""
        size = flatdim(self.observation_space)
        layers: list[nn.Module] = [DropMask(size)] if self.action_mask.size else []
        if (kind := chosen_encoder(config.encoder, self.observation_space)) == "mlp":
            return layers, size
        shares = getattr(config, "share_features_extractor", False)
        encoder = (
            self.built.encoders[0] if shares and self.built.encoders else self._new_encoder(config, kind)
        )
        layers.append(
            Detached(encoder) if shares and role == "actor" and config.critic_key == "qf" else encoder
        )
        self.built.encoders.append(encoder)
        self.built.features.append(Features(role, nn.Sequential(*layers), encoder.features))
        return layers, encoder.features

    def _new_encoder(self, config: NetworkConfig, kind: str) -> Encoder | OwnEncoder:
        space, normalized = self.observation_space, config.normalize_observations
        if not is_reference(kind):
            return Encoder(space, kind, normalized, **getattr(config, "encoder_args", {}))
        encoder = OwnEncoder(space, kind, getattr(config, "encoder_args", {}), normalized)
        if not config.has_training_mode and (layer := needs_training_mode(encoder)):
            algorithm = self._plan.spec.algorithm
            raise spec_error(
                "params.encoder",
                f"{algorithm} trains its policy in acting mode, where the {layer} of {kind} would not work.",
            )
        return encoder

    def mlp(
        self,
        config: NetworkConfig,
        inputs: int,
        outputs: int,
        role: Role = "critic",
        *,
        output_gain: float | None = None,
        widths: Sequence[int] | None = None,
    ) -> nn.Sequential:
        """With the config's layers for that role. `ortho_init` applies if there is an `output_gain`."""
        hidden = hidden_widths(config, role) if widths is None else widths
        return _initialized(config, mlp(inputs, hidden, outputs, **layer_options(config, role)), output_gain)

    def network(
        self,
        config: NetworkConfig,
        outputs: int,
        more_inputs: int = 0,
        role: Role = "critic",
        *,
        output_gain: float | None = 1.0,
    ) -> nn.Sequential:
        """An encoder and an MLP. Its input is a flat observation, then `more_inputs` further columns."""
        encoder, features = self.encoder(config, role)
        network = nn.Sequential(*encoder, *self.mlp(config, features + more_inputs, outputs, role))
        if chosen_encoder(config.encoder, self.observation_space) == "mlp" and not more_inputs:
            self.built.features.append(Features(role, network[:-1], output_features(network)))
        return _initialized(config, network, output_gain)

    def ensemble(self, config: NetworkConfig, members: int, outputs: int, more_inputs: int = 0) -> nn.Module:
        """Several of `network` that share one encoder. Its output is shaped (member, row, output)."""
        encoder, features = self.encoder(config)
        if encoder:
            _initialized(config, nn.Sequential(*encoder), output_gain=2**0.5)
        mlps = [self.mlp(config, features + more_inputs, outputs, output_gain=1.0) for _ in range(members)]
        options = layer_options(config, "critic")
        is_plain = len(mlps[0]) > 1 and not any(options[name] for name in options.keys() - {"activation"})
        return Ensemble(mlps, encoder) if is_plain else StackedNetworks(mlps, encoder)

    def gradient_step(
        self,
        networks: nn.Module,
        trained: nn.Module,
        loss: Loss,
        epsilon: float = 1e-8,
        optimizer: str = "adam",
    ) -> GradientStep:
        """A step that trains `trained`, a part of `networks`. Move `networks` to the device first.

        `optimizer` is for a config that has none. Extensions know the loss by its function's name.
        """
        has_optimizer = isinstance(self._config, NetworkConfig)
        chosen = (
            optimizer_of(self._config, epsilon)
            if has_optimizer
            else OptimizerSpec(optimizer, {"eps": epsilon})
        )
        name = getattr(loss, "__name__", "loss").strip("_")
        name += f"_{len(self.built.steps)}" * (name in self.built.steps)
        keep_bytes = self._observation_dtype is np.uint8
        seed = int(self.generator(f"torch {name}").integers(2**31))
        self.built.steps[name] = GradientStep(
            networks, trained, loss, self._compiled, chosen, keep_bytes, seed
        )
        return self.built.steps[name]

    def replay_buffer(self, capacity: int, n_envs: int) -> ReplayBuffer:
        """A uniform one. `ExperienceReplay` has the other kinds, and an update schedule."""
        return ReplayBuffer(
            capacity, n_envs, self.actions.size, self.observation_storage(capacity), self.generator("replay")
        )

    def observation_storage(self, capacity: int) -> Callable[[int], ObservationStorage]:
        """A factory of storage for a replay buffer. A GPU mirrors one that fits half of the run's share."""
        space, device = self.flat_space, self.device
        if device.type == "cuda":
            total = torch.cuda.get_device_properties(device).total_memory
            share = gpu_shares.torch_bytes(self._plan.spec.resources.gpu_share, total)
            if capacity * stored_bytes(space) <= min(share, torch.cuda.mem_get_info()[0]) / 2:
                return partial(DeviceObservationStorage, space, dtype=self._observation_dtype, device=device)
        return partial(ObservationStorage, space, dtype=self._observation_dtype)

    def make_env(self) -> Env:
        """A new environment to inspect. Only the sampler steps environments."""
        return catalog.env_factory(self._plan.spec)()

    def progress(self, step: int, *settings: str) -> float:
        """From 0 to 1 along a schedule that depends on these hyperparameters."""
        return self._plan.progress(step, *settings)

    def scheduled(self, setting: str, step: int) -> float:
        """The value of a constant or linear schedule at `step`."""
        return schedules.value(getattr(self._config, setting), self.progress(step, setting))

    def schedules(self, step: int, *names: str) -> dict[str, float]:
        """`scheduled` for several hyperparameters, by their names. One that is None is left out."""
        return {name: self.scheduled(name, step) for name in names if getattr(self._config, name) is not None}

    # Aliases, for algorithms that use these names.

    def replay(self, capacity: int, copies: int) -> ReplayBuffer:
        return self.replay_buffer(capacity, copies)

    rows = observation_storage


def _initialized(config: NetworkConfig, network: nn.Sequential, output_gain: float | None) -> nn.Sequential:
    if output_gain is not None and getattr(config, "ortho_init", False):
        orthogonal_init(network, output_gain)
    return network
