"""Actor-critic using a Kronecker-factored trust region (Wu et al. 2017, arXiv:1708.05144).

A2C with natural gradients for both networks, from a running K-FAC estimate of their Fisher matrices. The
critic counts as a Gaussian of unit variance. Each network's step is shortened to keep its estimated KL
divergence within its trust region.

Departures: actor and critic share no layers. An action's log standard deviation has its exact Fisher
information, 2. Unlike in the authors' code, there is no momentum, and no plain gradient steps come first.
The steps are always eager.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium.spaces import flatdim
from torch import Tensor

from rlcore.algorithms.common import hyperparameters as hp
from rlcore.algorithms.common.actor_critic import ActorCritic
from rlcore.algorithms.common.config import (
    RolloutConfig,
)
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.losses import (
    normalize_advantages,
    policy_gradient_loss,
)
from rlcore.algorithms.common.rollouts import (
    rollout_with_gae,
)
from rlcore.algorithms.presets import load_presets
from rlcore.algorithms.registry import register_algorithm
from rlcore.core.errors import Problem
from rlcore.core.fields import Count, Real
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Policy
from rlcore.core.schedules import Rate
from rlcore.core.state import TrainingState
from rlcore.data.sampler import Sampler
from rlcore.envs.catalog import EnvProperties
from rlcore.envs.images import chosen_encoder
from rlcore.envs.spaces import Spaces
from rlcore.nn.parameters import parameters_to_vector, vector_to_parameters
from rlcore.optim.gradient_step import LossAndMetrics
from rlcore.optim.kfac import KroneckerFactors

LOG_STD_FISHER_INFORMATION = 2.0
MAX_INPUTS = 8192


class ACKTRConfig(RolloutConfig):
    eager_only = True
    # Not hyperparameters here: K-FAC is the optimizer, and knows only linear and convolutional layers.
    optimizer: ClassVar[str] = ""  # type: ignore[misc]
    optimizer_args: ClassVar[dict[str, Any]] = {}  # type: ignore[misc]
    weight_decay: ClassVar[None] = None  # type: ignore[misc]
    layer_norm: ClassVar[bool] = False  # type: ignore[misc]
    residual: ClassVar[bool] = False  # type: ignore[misc]
    dropout: ClassVar[float] = 0.0  # type: ignore[misc]

    learning_rate: hp.LearningRate = 0.25
    n_envs: hp.NEnvs = 8
    n_steps: hp.RolloutSteps = 20
    gamma: hp.Gamma = 0.99
    gae_lambda: hp.GAELambda = 1.0
    normalize_advantage: hp.NormalizeAdvantage = False
    target_kl: hp.TargetKL = 0.001
    critic_target_kl: Rate = hyperparameter(0.01, "Trust region size of the critic, as a KL divergence.")
    ent_coef: hp.EntCoef = 0.01
    damping: hp.Damping = 0.01
    curvature_decay: Real = hyperparameter(
        0.99, "Decay rate of the Kronecker factors' moving average.", ge=0, lt=1
    )
    inverse_interval: Count = hyperparameter(
        10, "Inversion interval of the Kronecker factors, in updates.", ge=1, le=10**4
    )
    log_std_init: hp.LogStdInit = 0.0

    def problems_with(self, env: EnvProperties) -> Iterator[Problem]:
        yield from super().problems_with(env)
        inputs, encoder = flatdim(env.observation_space), chosen_encoder(self.encoder, env.observation_space)
        if ":" in encoder:
            yield Problem("encoder", "K-FAC cannot train an encoder of your own. Use a2c.")
        if inputs > MAX_INPUTS and encoder == "mlp":
            yield Problem(
                "encoder",
                f"ACKTR keeps a curvature for each pair of inputs, so it takes at most {MAX_INPUTS:,}, "
                f"and {env.id} has {inputs:,}. Use a CNN encoder, or a2c.",
            )


@register_algorithm
class ACKTR:
    name = "acktr"
    summary = "A2C with K-FAC natural gradients. More sample-efficient, and suits networks of modest width."
    Config = ACKTRConfig
    spaces = Spaces()
    step_unit = "steps"
    supports_action_masks = True
    supports_reset_steps = True
    presets = load_presets(name)

    def __init__(self, config: ACKTRConfig, context: Context) -> None:
        self._config, self._context = config, context
        self.networks = ActorCritic(config, context, config.log_std_init).to(context.device)
        self._actor_factors = KroneckerFactors(self.networks.actor)
        self._critic_factors = KroneckerFactors(self.networks.critic)
        self._rng = context.generator("actions")
        self.state = TrainingState(
            networks=self.networks, actor=self._actor_factors, critic=self._critic_factors, rng=self._rng
        )

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        config, networks = self._config, self.networks
        transitions = sampler.steps(networks.stochastic_policy(self._rng), config.n_steps)
        rollout, metrics = rollout_with_gae(
            transitions, sampler, networks.predict_values, config.gamma, config.gae_lambda
        )
        rollout["noise"] = self._rng.standard_normal(len(rollout["action"]), np.float32)
        batch = {name: torch.tensor(column, device=self._context.device) for name, column in rollout.items()}
        learning_rate, target_kl, critic_target_kl, ent_coef = self._context.schedules(
            sampler.steps_taken, "learning_rate", "target_kl", "critic_target_kl", "ent_coef"
        ).values()

        with (
            self._actor_factors.record_activations() as actor_activations,
            self._critic_factors.record_activations() as critic_activations,
        ):
            log_prob, entropy = networks.log_prob_and_entropy(batch["observation"], batch["action"])
            value = networks.value(batch["observation"])
        # The actions were sampled from this policy. A value sampled around the critic's has `noise` as score.
        self._actor_factors.update(actor_activations, log_prob.sum(), config.curvature_decay)
        self._critic_factors.update(
            critic_activations, (value * batch["noise"]).sum(), config.curvature_decay
        )

        actor_loss, actor_metrics = self._actor_loss(log_prob, entropy, batch["advantage"], ent_coef)
        critic_loss, critic_metrics = self._critic_loss(value, batch["value_target"])
        step_size = self._natural_step(
            actor_loss, self._actor_factors, [networks.log_std], learning_rate, target_kl
        )
        self._natural_step(critic_loss, self._critic_factors, [], learning_rate, critic_target_kl)
        logged = actor_metrics | critic_metrics
        losses = {name: logged[name].item() for name in ("policy_loss", "value_loss", "entropy")}
        return losses | metrics | {"learning_rate": step_size}

    def _actor_loss(
        self, log_prob: Tensor, entropy: Tensor, advantage: Tensor, ent_coef: float
    ) -> LossAndMetrics:
        if self._config.normalize_advantage:
            advantage = normalize_advantages(advantage)
        policy_loss, entropy = policy_gradient_loss(log_prob, advantage), entropy.mean()
        return policy_loss - ent_coef * entropy, {"policy_loss": policy_loss, "entropy": entropy}

    def _critic_loss(self, value: Tensor, value_target: Tensor) -> LossAndMetrics:
        """The Gaussian's negative log-likelihood, but for a constant."""
        squared_error = (value - value_target).square().mean()
        return 0.5 * squared_error, {"value_loss": squared_error}

    def _natural_step(
        self,
        loss: Tensor,
        factors: KroneckerFactors,
        log_stds: Sequence[Tensor],
        learning_rate: float,
        target_kl: float,
    ) -> float:
        """Returns the step size that the trust region allowed."""
        interval, damping = self._config.inverse_interval, self._config.damping
        if factors.count < interval or factors.count % interval == 0:
            factors.decompose()
        weights = [parameter for layer in factors.layers for parameter in layer.parameters()]
        parameters = [*weights, *log_stds]
        gradients = list(torch.autograd.grad(loss, parameters, materialize_grads=True))
        preconditioned = factors.solve(gradients[: len(weights)], damping)
        preconditioned += [
            gradient / (LOG_STD_FISHER_INFORMATION + damping) for gradient in gradients[len(weights) :]
        ]
        natural_gradient = parameters_to_vector(preconditioned)
        curvature = (natural_gradient @ parameters_to_vector(gradients)).item()
        step_size = (
            min(learning_rate, math.sqrt(2 * target_kl / curvature)) if curvature > 0 else learning_rate
        )
        vector_to_parameters(parameters_to_vector(parameters) - step_size * natural_gradient, parameters)
        return step_size

    def policy(self) -> Policy:
        return self.networks.deterministic_policy()

    def stochastic_policy(self, rng: np.random.Generator) -> Policy:
        return self.networks.stochastic_policy(rng)
