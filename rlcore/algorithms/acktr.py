"""Actor-critic with a Kronecker-factored trust region (Wu et al. 2017, arXiv:1708.05144).

A2C with natural gradients for both networks, from a running Kronecker-factored estimate of their
curvature. The critic counts as a Gaussian of unit deviation. Each network's step is shortened to keep
its estimated divergence within `target_kl`.

Departures: actor and critic share no layers. The log deviation of an action has its exact Fisher
information, 2. The steps are always eager.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from gymnasium.spaces import flatdim
from torch import Tensor

from rlcore.algorithms.common.config import Preset, defaults
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.on_policy import ActorCritic, AdvantageConfig, standardised
from rlcore.algorithms.registry import register_algorithm
from rlcore.core.errors import Problem
from rlcore.core.fields import Count, Real
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Policy, State
from rlcore.core.schedules import Coefficient, Rate
from rlcore.core.state import TrainingState
from rlcore.data.sampler import Sampler
from rlcore.envs.catalog import EnvProperties
from rlcore.envs.images import chosen_encoder
from rlcore.envs.spaces import Spaces
from rlcore.nn.parameters import parameters_to_vector, vector_to_parameters
from rlcore.optim.kfac import KroneckerFactors

LOG_STD_INFORMATION = 2.0
MOST_INPUTS = 8192


@defaults(n_envs=8, n_steps=20, learning_rate=0.25, gae_lambda=1.0, normalize_advantage=False)
class ACKTRConfig(AdvantageConfig):
    eager_only = True

    target_kl: Rate = hyperparameter(
        0.001, "How far an update may move the policy, as a KL divergence.", basic=True
    )
    critic_target_kl: Rate = hyperparameter(
        0.01, "How far an update may move the critic, as a KL divergence."
    )
    ent_coef: Coefficient = hyperparameter(
        0.01, "Weight of the entropy bonus, which keeps the policy exploring."
    )
    damping: Real = hyperparameter(0.01, "Added to the Fisher matrix's diagonal.", gt=0, le=100)
    curvature_decay: Real = hyperparameter(
        0.99, "Share of the curvature estimate that an update keeps.", ge=0, lt=1
    )
    inverse_interval: Count = hyperparameter(
        10, "Updates between inversions of the curvature.", ge=1, le=10**4
    )

    def problems_with(self, env: EnvProperties) -> Iterator[Problem]:
        yield from super().problems_with(env)
        inputs = flatdim(env.observation_space)
        if inputs > MOST_INPUTS and chosen_encoder(self.encoder, env.observation_space) == "mlp":
            yield Problem(
                "encoder",
                f"ACKTR keeps a curvature for each pair of inputs, so it takes at most {MOST_INPUTS:,}, "
                f"and {env.id} has {inputs:,}. Read them with convolutions, or use a2c.",
            )


@register_algorithm
class ACKTR:
    name = "acktr"
    summary = "A2C with natural gradients. Needs fewer steps than A2C, and suits networks of modest width."
    Config = ACKTRConfig
    spaces = Spaces()
    step_unit = "steps"
    presets = {"CartPole-v1": Preset(200_000, {})}

    def __init__(self, config: ACKTRConfig, context: Context) -> None:
        self._config, self._context = config, context
        self.networks = ActorCritic(config, context).to(context.device)
        self._actor_factors = KroneckerFactors(self.networks.actor)
        self._critic_factors = KroneckerFactors(self.networks.critic)
        self._rng = context.generator("actions")
        self._state = TrainingState(
            networks=self.networks, actor=self._actor_factors, critic=self._critic_factors, rng=self._rng
        )

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        config, networks = self._config, self.networks
        rollout, figures = networks.collect(sampler, self._rng)
        rollout["white"] = self._rng.standard_normal(len(rollout["action"]), np.float32)
        batch = {name: torch.tensor(column, device=self._context.device) for name, column in rollout.items()}
        rate, target_kl, critic_kl, ent_coef = (
            self._context.scheduled(name, sampler.steps_taken)
            for name in ("learning_rate", "target_kl", "critic_target_kl", "ent_coef")
        )
        with (
            self._actor_factors.recording() as actor_passes,
            self._critic_factors.recording() as critic_passes,
        ):
            log_prob, entropy = networks.log_prob_and_entropy(batch["observation"], batch["action"])
            value = networks.critic(batch["observation"])[:, 0]
        # The actions were drawn from this policy. A value drawn about the critic's has `white` as its score.
        self._actor_factors.update(actor_passes, log_prob.sum(), config.curvature_decay)
        self._critic_factors.update(critic_passes, (value * batch["white"]).sum(), config.curvature_decay)

        policy_loss = -(log_prob * standardised(batch["advantage"], config.normalize_advantage)).mean()
        value_loss = (value - batch["value_target"]).square().mean()
        actor_loss = policy_loss - ent_coef * entropy.mean()
        step_size = self._descend(actor_loss, self._actor_factors, [networks.log_std], rate, target_kl)
        self._descend(0.5 * value_loss, self._critic_factors, [], rate, critic_kl)
        logged = {"policy_loss": policy_loss, "value_loss": value_loss, "entropy": entropy.mean()}
        return {name: own.item() for name, own in logged.items()} | figures | {"learning_rate": step_size}

    def _descend(
        self,
        loss: Tensor,
        factors: KroneckerFactors,
        log_stds: Sequence[Tensor],
        rate: float,
        target_kl: float,
    ) -> float:
        """Gives the step size that it took."""
        if (
            factors.count < self._config.inverse_interval
            or factors.count % self._config.inverse_interval == 0
        ):
            factors.decompose()
        layered = [parameter for layer in factors.layers for parameter in layer.parameters()]
        parameters, damping = [*layered, *log_stds], self._config.damping
        gradients = list(torch.autograd.grad(loss, parameters, materialize_grads=True))
        solved = factors.solve(gradients[: len(layered)], damping)
        solved += [gradient / (LOG_STD_INFORMATION + damping) for gradient in gradients[len(layered) :]]
        natural = parameters_to_vector(solved)
        curvature = (natural @ parameters_to_vector(gradients)).item()
        step_size = min(rate, math.sqrt(2 * target_kl / curvature)) if curvature > 0 else rate
        vector_to_parameters(parameters_to_vector(parameters) - step_size * natural, parameters)
        return step_size

    def policy(self) -> Policy:
        return self.networks.deterministic()

    def state_dict(self) -> State:
        return self._state.state_dict()

    def load_state_dict(self, state: State) -> None:
        self._state.load_state_dict(state)
