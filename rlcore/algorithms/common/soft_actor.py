"""The networks of SAC and its successors: a squashed Gaussian actor with a temperature, and twin critics."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from rlcore.algorithms.common.config import NetworkConfig
from rlcore.algorithms.common.context import Context
from rlcore.core.protocols import Array, Policy
from rlcore.nn.distributions import select, squashed_gaussian
from rlcore.nn.exploration import gsde_log_std, gsde_noise
from rlcore.nn.inference import Predictor
from rlcore.nn.networks import output_features, shared_depth
from rlcore.nn.policies import DeterministicPolicy, StatefulPolicy, StatelessPolicy

LOG_STD_RANGE = (-20.0, 2.0)
# As in Raffin et al. 2021.
GSDE_LOG_STD_INIT = -3.0

Modifier = Callable[[nn.Sequential], nn.Sequential]


class SoftActor(nn.Module):
    """A squashed Gaussian policy, with its temperature. It has `actions`, `ent_coef` and `target_entropy`."""

    def __init__(
        self,
        config: NetworkConfig,
        context: Context,
        ent_coef: float | Literal["auto"],
        target_entropy: float | Literal["auto"],
        use_sde: bool = False,
        more_inputs: int = 0,
        tasks: int = 0,
        clip_mean: float = 0.0,
        modify: Modifier | None = None,
    ) -> None:
        """With `tasks`, it has a temperature for each, chosen by the one-hot id that ends an observation.

        `modify` may add layers to its network.
        """
        super().__init__()
        self.actions = actions = context.actions.continuous
        layers = context.network(config, actions if use_sde else 2 * actions, more_inputs, "actor")
        self.layers = modify(layers) if modify else layers
        self.log_temperature = nn.Parameter(torch.zeros((tasks,) if tasks else ()))
        self.sde_log_std, self._clip_mean = None, clip_mean * use_sde
        if use_sde:
            self.sde_log_std = nn.Parameter(
                torch.full((output_features(self.layers), actions), GSDE_LOG_STD_INIT)
            )
        self._learns_temperature = ent_coef == "auto"
        self.ent_coef = np.nan if ent_coef == "auto" else ent_coef
        self.target_entropy = -actions if target_entropy == "auto" else target_entropy
        self._predict, self._predict_features, self._predict_head = (
            Predictor(layers, context.device) for layers in (self.layers, self.layers[:-1], self.layers[-1:])
        )

    def sample_with_log_prob(self, observation: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """An action by the reparameterization trick, from standard normal `noise`."""
        if self.sde_log_std is None:
            mean, log_std = self.layers(observation).chunk(2, dim=1)
        else:
            features = self.layers[:-1](observation)
            mean, log_std = self._clipped(self.layers[-1](features)), gsde_log_std(features, self.sde_log_std)
        return squashed_gaussian(mean, log_std.clamp(*LOG_STD_RANGE), noise)

    def temperature(self, observation: Tensor, ent_coef: Tensor) -> Tensor:
        """The learned one, without its gradient, or else `ent_coef`."""
        learned = self.learned_log_temperature(observation)
        return ent_coef if learned is None else learned.detach().exp()

    def learned_log_temperature(self, observation: Tensor) -> Tensor | None:
        """None where the temperature is fixed."""
        if not self._learns_temperature:
            return None
        if not self.log_temperature.ndim:
            return self.log_temperature
        # The largest, since a normalizer may have shifted the one-hot columns.
        task = observation[:, -len(self.log_temperature) :].argmax(dim=1)
        return select(self.log_temperature.expand(len(task), -1), task)

    def mode(self, output: Tensor) -> Tensor:
        """The deterministic action, from the output of its `layers`."""
        return torch.tanh(self._clipped(output[:, : self.actions]))

    def _clipped(self, mean: Any) -> Any:
        return mean.clip(-self._clip_mean, self._clip_mean) if self._clip_mean else mean

    def predict_sample(self, observation: Array, rng: np.random.Generator) -> Array:
        """Sampled actions, for an array."""
        output = self._predict(observation)
        mean, log_std = output[:, : self.actions], output[:, self.actions :]
        std = np.exp(log_std.clip(*LOG_STD_RANGE))
        return np.asarray(np.tanh(mean + std * rng.standard_normal(mean.shape)))

    def stochastic_policy(self, rng: np.random.Generator, sde_sample_freq: int = 1) -> Policy:
        """It samples its actions with `rng`."""
        if self.sde_log_std is None:
            return StatelessPolicy(lambda observation: self.predict_sample(observation, rng))
        std = self.sde_log_std.detach().exp().cpu().numpy()

        def act_with_gsde(observation: Array, memory: Array | None) -> tuple[Array, Array]:
            features = self._predict_features(observation)
            noise, memory = gsde_noise(features, std, memory, sde_sample_freq, rng)
            return np.tanh(self._clipped(self._predict_head(features)) + noise), memory

        return StatefulPolicy(act_with_gsde)

    def deterministic_policy(self) -> Policy:
        """It takes the squashed mean."""
        return DeterministicPolicy(self.layers, self.mode, self.log_temperature.device)


class TwinCritics(nn.Module):
    """Two Q-networks. Call it with observations and actions, for the values of each."""

    def __init__(
        self, config: NetworkConfig, context: Context, more_inputs: int = 0, modify: Modifier | None = None
    ) -> None:
        super().__init__()
        inputs = more_inputs + context.actions.continuous
        networks = (context.network(config, 1, inputs) for _ in range(2))
        self.first, self.second = map(modify, networks) if modify else networks
        self._shared = shared_depth(self.first, self.second)

    def forward(self, observation: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        inputs = torch.cat([observation, action], dim=1)
        if depth := self._shared:
            features = self.first[:depth](inputs)
            return self.first[depth:](features)[:, 0], self.second[depth:](features)[:, 0]
        return self.first(inputs)[:, 0], self.second(inputs)[:, 0]

    def minimum(self, observation: Tensor, action: Tensor) -> Tensor:
        """Clipped double Q-learning's estimate."""
        return torch.minimum(*self(observation, action))
