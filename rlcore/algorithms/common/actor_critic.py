"""The networks of on-policy algorithms: a stochastic actor, alone or with a state-value critic."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlcore.algorithms.common.config import NetworkConfig
from rlcore.algorithms.common.context import Context
from rlcore.core.protocols import Array, Decision, Policy
from rlcore.core.transitions import Transitions
from rlcore.data.normalizer import Normalizer
from rlcore.nn.distributions import ActionDistribution
from rlcore.nn.exploration import gsde_log_std, gsde_noise
from rlcore.nn.inference import Predictor
from rlcore.nn.networks import output_features, shared_depth
from rlcore.nn.policies import DeterministicPolicy, FunctionPolicy, StatefulPolicy

# Among a rollout's extras: the actor's output, which saves computing it again.
OUTPUT = "actor_output"


class StochasticActor(nn.Module):
    """A Gaussian policy over continuous actions, and a categorical one over each discrete choice."""

    def __init__(
        self, config: NetworkConfig, context: Context, log_std_init: float, use_sde: bool = False
    ) -> None:
        super().__init__()
        self.distribution, self._mask = ActionDistribution(context.actions), context.action_mask
        self.actor = context.network(config, self.distribution.output_size, role="actor", output_gain=0.01)
        self._use_sde, actions = use_sde, context.actions.continuous
        shape = (output_features(self.actor), actions) if use_sde else (actions,)
        self.log_std = nn.Parameter(torch.full(shape, log_std_init))
        self._predict, self._predict_features, self._predict_head = (
            Predictor(layers, context.device) for layers in (self.actor, self.actor[:-1], self.actor[-1:])
        )

    def actor_parameters(self) -> nn.Module:
        """The actor with its log standard deviations, to train without a critic."""
        return nn.ModuleList([nn.ParameterList([self.log_std]), self.actor])

    def forward(self, observation: Tensor) -> tuple[Tensor, Tensor]:
        """The output and the log standard deviations, as `ActionDistribution` takes them."""
        return self._head(self.actor, observation, observation)

    def _head(self, layers: Any, inputs: Tensor, observation: Tensor) -> tuple[Tensor, Tensor]:
        if not self._use_sde:
            return self._mask(layers(inputs), observation), self.log_std
        features = layers[:-1](inputs)
        # Detached, or the features would be trained to set the noise.
        return self.actor[-1](features), gsde_log_std(features.detach(), self.log_std)

    def log_prob_and_entropy(self, observation: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        """For each row."""
        output, log_std = self(observation)
        return self.distribution.log_prob_and_entropy(output, log_std, action)

    def _predict_output(self, observation: Array) -> Array:
        return self._mask(self._predict(observation), observation)

    def rollout_log_probs(self, transitions: Transitions, normalizer: Normalizer) -> Array:
        """Of a rollout's actions, with a row for each step, under the normalizer's present statistics."""
        rows, log_std = transitions.reward.size, self.log_std.detach().cpu()
        if OUTPUT in transitions.extras and not normalizer.observation_moments:
            output = transitions.extras[OUTPUT].reshape(rows, -1)
        else:
            observation = normalizer.observations(transitions.observation).reshape(rows, -1)
            output = self._predict_output(observation)
            if self._use_sde:
                log_std = gsde_log_std(torch.tensor(self._predict_features(observation)), log_std)
        return self.distribution.numpy_log_prob(output, log_std.numpy(), transitions.action.reshape(rows, -1))

    def stochastic_policy(self, rng: np.random.Generator, sde_sample_freq: int = 1) -> Policy:
        """It samples its actions with `rng`."""
        std = self.log_std.detach().cpu().exp().numpy()

        def act(observation: Array, memory: Array | None) -> Decision:
            output = self._predict_output(observation)
            return Decision(self.distribution.sample(output, std, rng), None, {OUTPUT: output})

        def act_with_gsde(observation: Array, memory: Array | None) -> tuple[Array, Array]:
            features = self._predict_features(observation)
            noise, memory = gsde_noise(features, std, memory, sde_sample_freq, rng)
            output = self._predict_head(features)
            output[:, : noise.shape[1]] += noise
            return self.distribution.sample(output, 0.0, rng), memory

        return StatefulPolicy(act_with_gsde) if self._use_sde else FunctionPolicy(act)

    def deterministic_policy(self) -> Policy:
        """It takes the likeliest action."""
        return DeterministicPolicy(self.actor, self.distribution.mode, self.log_std.device, self._mask)


class ActorCritic(StochasticActor):
    """With a critic of state values, which `predict_values` runs on arrays. They may share an encoder."""

    def __init__(
        self, config: NetworkConfig, context: Context, log_std_init: float, use_sde: bool = False
    ) -> None:
        super().__init__(config, context, log_std_init, use_sde)
        self.critic = context.network(config, 1)
        self._shared = shared_depth(self.actor, self.critic)
        self.predict_values = Predictor(self.critic, context.device)

    def value(self, observation: Tensor) -> Tensor:
        """For each row."""
        values: Tensor = self.critic(observation)
        return values[:, 0]

    def evaluate_actions(self, observation: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each row's log probability, entropy and value. A shared encoder runs once."""
        if not (depth := self._shared):
            return *self.log_prob_and_entropy(observation, action), self.value(observation)
        features = self.actor[:depth](observation)
        output, log_std = self._head(self.actor[depth:], features, observation)
        log_prob, entropy = self.distribution.log_prob_and_entropy(output, log_std, action)
        return log_prob, entropy, self.critic[depth:](features)[:, 0]
