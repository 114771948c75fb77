"""What an algorithm's constructor receives: the spaces, the device, and factories for its parts."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Dict, MultiBinary, Space, Tuple, flatdim
from torch import nn

from rlcore.algorithms.common.config import NetworkConfig
from rlcore.core import schedules
from rlcore.core.randomness import generator
from rlcore.data.replay.observations import DeviceObservationStorage, ObservationStorage
from rlcore.data.replay.uniform import ReplayBuffer
from rlcore.envs import catalog
from rlcore.envs.action_masks import mask_size
from rlcore.envs.images import chosen_encoder
from rlcore.envs.layers import Env
from rlcore.envs.spaces import ActionCodec, stored_bytes
from rlcore.nn.encoders import Encoder
from rlcore.nn.masks import ActionMask, DropMask
from rlcore.nn.networks import Ensemble, mlp
from rlcore.optim.gradient_step import GradientStep, Loss
from rlcore.spec.plan import Plan


@dataclass(frozen=True)
class Context:
    observation_space: Space[Any]
    actions: ActionCodec
    device: torch.device
    _plan: Plan
    _compiled: bool
    _observation_dtype: type = np.float32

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
    def warm_started(self) -> bool:
        return bool(self._plan.spec.start_from)

    def generator(self, name: str) -> np.random.Generator:
        """A random stream fixed by the run's seed and `name`. The algorithm saves it with its state."""
        return generator(self._plan.seed, "algorithm", name)

    def encoder(self, config: NetworkConfig) -> tuple[list[nn.Module], int]:
        """The layers before an MLP, if any, and the number of features that an observation becomes."""
        size = flatdim(self.observation_space)
        layers: list[nn.Module] = [DropMask(size)] if self.action_mask.size else []
        if (kind := chosen_encoder(config.encoder, self.observation_space)) == "mlp":
            return layers, size
        encoder = Encoder(self.observation_space, kind, config.normalize_observations)
        return [*layers, encoder], encoder.features

    def network(self, config: NetworkConfig, outputs: int, more_inputs: int = 0) -> nn.Sequential:
        """An encoder and an MLP. Its input is a flat observation, then `more_inputs` further columns."""
        encoder, features = self.encoder(config)
        return nn.Sequential(
            *encoder, *mlp(features + more_inputs, config.net_arch, outputs, config.activation)
        )

    def ensemble(self, config: NetworkConfig, members: int, outputs: int, more_inputs: int = 0) -> Ensemble:
        """Several of `network` that share one encoder."""
        encoder, features = self.encoder(config)
        shape = (features + more_inputs, config.net_arch, outputs, config.activation)
        return Ensemble([mlp(*shape) for _ in range(members)], encoder)

    def gradient_step(
        self,
        networks: nn.Module,
        trained: nn.Module,
        loss: Loss,
        epsilon: float = 1e-8,
        optimizer: str = "adam",
    ) -> GradientStep:
        """An `adam` or `rmsprop` step in the run's execution mode. Move `networks` to the device first."""
        keep_bytes = self._observation_dtype is np.uint8
        return GradientStep(networks, trained, loss, self._compiled, epsilon, optimizer, keep_bytes)

    def replay_buffer(self, capacity: int, n_envs: int) -> ReplayBuffer:
        return ReplayBuffer(
            capacity, n_envs, self.actions.size, self.observation_storage(capacity), self.generator("replay")
        )

    def observation_storage(self, capacity: int) -> Callable[[int], ObservationStorage]:
        """A factory of storage for a replay buffer. A GPU mirrors one that fits half of the run's share."""
        space, device = self.flat_space, self.device
        if device.type == "cuda":
            share = (
                self._plan.spec.resources.gpu_share * torch.cuda.get_device_properties(device).total_memory
            )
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
        return schedules.value(self._plan.spec.params[setting], self.progress(step, setting))

    def schedules(self, step: int, *names: str) -> dict[str, float]:
        """`scheduled` for several hyperparameters, by their names."""
        return {name: self.scheduled(name, step) for name in names}

    # Aliases, for algorithms that use these names.

    def replay(self, capacity: int, copies: int) -> ReplayBuffer:
        return self.replay_buffer(capacity, copies)

    rows = observation_storage
