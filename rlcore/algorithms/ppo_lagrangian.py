"""PPO-Lagrangian (Ray, Achiam and Amodei 2019): PPO under a limit on the expected cost of an episode.

A second critic learns the cost that the environment gives in its `info`. The policy maximizes the reward's
advantage less a multiplier times the cost's. That Lagrange multiplier rises while episodes cost more than the
limit, and falls while they cost less. So the limit holds on average in the end, and not during training.
It tends to oscillate, which a proportional term damps (Stooke et al. 2020, arXiv:2007.03964).

Departures: minibatches and one gradient step for the actor and both critics, as in `ppo`, where the authors
take full batches until a KL limit. The multiplier has the same kind of optimizer as the networks. The authors
standardize only the reward's advantage, and so the multiplier must keep growing as that one's spread shrinks.
Here the cost's is divided by the same number.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rlcore.algorithms.common import hyperparameters as hp
from rlcore.algorithms.common.actor_critic import ActorCritic
from rlcore.algorithms.common.config import RolloutConfig
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.losses import clipped_surrogate, ratio_metrics
from rlcore.algorithms.common.rollouts import minibatches, rollout_with_gae
from rlcore.algorithms.presets import load_presets
from rlcore.algorithms.registry import register_algorithm
from rlcore.core.errors import StepError
from rlcore.core.fields import Real
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Array, Policy
from rlcore.core.schedules import Rate
from rlcore.core.state import TrainingState
from rlcore.data.sampler import Sampler
from rlcore.envs.spaces import Spaces
from rlcore.nn.inference import Predictor
from rlcore.optim.gradient_step import LossAndMetrics
from rlcore.spec.experiment import Label


class PPOLagrangianConfig(RolloutConfig):
    cost_limit: Real = hyperparameter(
        25.0, "Cost limit: the most that an episode may cost, on average.", ge=0, le=10**9, basic=True
    )
    cost_key: Label = hyperparameter(
        "cost", "Key of info that holds each step's cost.", shapes_state=True, basic=True
    )
    multiplier_init: Real = hyperparameter(
        1.0, "Initial Lagrange multiplier.", gt=0, le=100, shapes_state=True
    )
    multiplier_learning_rate: Rate = hyperparameter(
        0.05, "Learning rate of the Lagrange multiplier, which takes one step for each rollout."
    )
    multiplier_kp: Real = hyperparameter(
        0.0, "Proportional gain: what each unit of cost over the limit adds to the multiplier.", ge=0, le=1000
    )
    learning_rate: hp.LearningRate = 3e-4
    batch_size: hp.BatchSize = 64
    n_epochs: hp.NEpochs = 10
    gae_lambda: hp.GAELambda = 0.95
    clip_range: hp.ClipRange = 0.2
    ent_coef: hp.EntCoef = 0.0
    vf_coef: hp.VFCoef = 0.5
    max_grad_norm: hp.MaxGradNorm = 0.5
    log_std_init: hp.LogStdInit = 0.0

    def gradient_steps_in(self, steps: int) -> int:
        return steps * self.n_epochs // min(self.batch_size, self.n_steps * self.n_envs)


class LagrangianNetworks(ActorCritic):
    def __init__(self, config: PPOLagrangianConfig, context: Context) -> None:
        super().__init__(config, context, config.log_std_init)
        self.cost_critic = context.network(config, 1)
        self.predict_costs = Predictor(self.cost_critic, context.device)
        # The multiplier is its softplus, and so never negative.
        self.raw_multiplier = nn.Parameter(torch.tensor(math.log(math.expm1(config.multiplier_init))))


@register_algorithm
class PPOLagrangian:
    name = "ppo-lagrangian"
    summary = "Safe RL: PPO that keeps the mean cost of an episode, from the environment's info, to a limit."
    Config = PPOLagrangianConfig
    spaces = Spaces()
    step_unit = "steps"
    supports_action_masks = True
    supports_reset_steps = True
    supports_byte_observations = True
    presets = load_presets(name)

    def __init__(self, config: PPOLagrangianConfig, context: Context) -> None:
        self._config, self._context, self.info_keys = config, context, (config.cost_key,)
        networks = self.networks = LagrangianNetworks(config, context).to(context.device)
        trained = nn.ModuleList([networks.actor_parameters(), networks.critic, networks.cost_critic])
        self._step = context.gradient_step(networks, trained, self._loss, epsilon=1e-5)
        self._multiplier_step = context.gradient_step(
            networks, nn.ParameterList([networks.raw_multiplier]), self._multiplier_loss
        )
        self._cost_so_far, self._violation = np.zeros(config.n_envs), np.zeros(1)
        self._rng = context.generator("ppo")
        self.state = TrainingState(
            networks=networks,
            step=self._step,
            multiplier_step=self._multiplier_step,
            cost_so_far=self._cost_so_far,
            violation=self._violation,
            rng=self._rng,
        )

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        config, networks = self._config, self.networks
        transitions = sampler.steps(networks.stochastic_policy(self._rng), config.n_steps)
        if (given := transitions.info[config.cost_key]).size != transitions.reward.size:
            raise StepError(f"info[{config.cost_key!r}] must be one number.")
        cost = given.reshape(transitions.reward.shape)
        sampler.require_finite(cost)
        if costs := self._episode_costs(
            cost, transitions.first, transitions.terminated | transitions.truncated
        ):
            learning_rate = self._context.scheduled("multiplier_learning_rate", sampler.steps_taken)
            self._violation[:] = np.mean(costs) - config.cost_limit
            self._multiplier_step(learning_rate, violation=self._violation.item())
        learned = functional.softplus(networks.raw_multiplier).item()
        multiplier = max(learned + config.multiplier_kp * self._violation.item(), 0.0)

        rollout, metrics = rollout_with_gae(
            *(transitions, sampler, networks.predict_values, config.gamma, config.gae_lambda),
            old_log_prob=networks.rollout_log_probs(transitions, sampler.normalizer),
        )
        of_cost, _ = rollout_with_gae(
            transitions, sampler, networks.predict_costs, config.gamma, config.gae_lambda, signal=cost
        )
        # One scale for both, so that the multiplier stays a price: so much reward for a unit of cost.
        scale = rollout["advantage"].std() + 1e-8
        rollout |= {
            "advantage": (rollout["advantage"] - rollout["advantage"].mean()) / scale,
            "cost_advantage": (of_cost["advantage"] - of_cost["advantage"].mean()) / scale,
            "cost_target": of_cost["value_target"],
        }
        scheduled = self._context.schedules(sampler.steps_taken, "learning_rate", "clip_range", "ent_coef")
        scheduled["multiplier"] = multiplier
        for minibatch in minibatches(rollout, config.n_epochs, config.batch_size, self._rng):
            self._step(max_grad_norm=config.max_grad_norm, vf_coef=config.vf_coef, **scheduled, **minibatch)
        metrics |= {"learning_rate": scheduled["learning_rate"]}
        return self._multiplier_step.pop_metrics() | self._step.pop_metrics() | metrics

    def _episode_costs(self, cost: Array, first: Array, ended: Array) -> list[float]:
        """Of the episodes that ended in this rollout, with what they cost before it."""
        costs = []
        for time in range(len(cost)):
            self._cost_so_far[:] = np.where(first[time], 0, self._cost_so_far) + cost[time]
            costs += self._cost_so_far[ended[time]].tolist()
        return costs

    def _multiplier_loss(self, violation: Tensor) -> LossAndMetrics:
        """On the raw multiplier, as the authors have it, so that a small one can grow back quickly."""
        return -self.networks.raw_multiplier * violation, {"cost_violation": violation}

    def _loss(
        self,
        observation: Tensor,
        action: Tensor,
        old_log_prob: Tensor,
        advantage: Tensor,
        value_target: Tensor,
        cost_advantage: Tensor,
        cost_target: Tensor,
        clip_range: Tensor,
        ent_coef: Tensor,
        vf_coef: Tensor,
        multiplier: Tensor,
    ) -> LossAndMetrics:
        """The Lagrangian, over 1 plus the multiplier to keep its scale. The cost's term is not clipped."""
        log_prob, entropy, value = self.networks.evaluate_actions(observation, action)
        log_ratio = log_prob - old_log_prob
        ratio, entropy = log_ratio.exp(), entropy.mean()
        objective = clipped_surrogate(ratio, advantage, clip_range).mean() + ent_coef * entropy
        policy_loss = -(objective - multiplier * (ratio * cost_advantage).mean()) / (1 + multiplier)
        value_loss = (value - value_target).square().mean()
        cost_value_loss = (self.networks.cost_critic(observation)[:, 0] - cost_target).square().mean()
        metrics = {"policy_loss": policy_loss, "value_loss": value_loss, "cost_value_loss": cost_value_loss}
        metrics |= {"entropy": entropy, "multiplier": multiplier} | ratio_metrics(log_ratio, clip_range)
        return policy_loss + vf_coef * (value_loss + cost_value_loss), metrics

    def policy(self) -> Policy:
        return self.networks.deterministic_policy()

    def stochastic_policy(self, rng: np.random.Generator) -> Policy:
        return self.networks.stochastic_policy(rng)
