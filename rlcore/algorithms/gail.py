"""Generative adversarial imitation learning (Ho and Ermon 2016, arXiv:1606.03476).

A discriminator learns to tell the dataset's steps from the policy's, and the policy is rewarded for
being taken for the expert. It never reads a reward of the environment's or the dataset's. Its own
reward is always positive, so where episodes can end early it favours long ones.

Departures: PPO, for TRPO. A penalty on the discriminator's slope (Orsini et al. 2021) keeps its reward
informative far from the expert.
"""

from functools import partial
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rlcore.algorithms.common.clipping import ClippedConfig, ppo_loss
from rlcore.algorithms.common.config import Preset, defaults
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.on_policy import ActorCritic, minibatches
from rlcore.algorithms.registry import register_algorithm
from rlcore.core.fields import Count, Real
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Array, Policy, State
from rlcore.core.schedules import Rate
from rlcore.core.state import TrainingState
from rlcore.data.sampler import Sampler
from rlcore.envs.spaces import Spaces
from rlcore.nn.networks import predict


@defaults(normalize_observations=True)
class GAILConfig(ClippedConfig):
    # No settings here, as they are about the environment's rewards.
    normalize_rewards: ClassVar[bool] = False  # type: ignore[misc]
    clip_rewards: ClassVar[bool] = False  # type: ignore[misc]

    discriminator_learning_rate: Rate = hyperparameter(1e-3, "The discriminator's step size.")
    discriminator_steps: Count = hyperparameter(
        10, "Its gradient steps on each rollout.", ge=1, le=10**5, basic=True
    )
    gradient_penalty: Real = hyperparameter(
        0.1, "Weight of the penalty on the discriminator's slope.", ge=0, le=1000
    )


class Networks(ActorCritic):
    def __init__(self, config: GAILConfig, context: Context) -> None:
        super().__init__(config, context)
        self.discriminator = context.network(config, 1, self.distribution.output_size)


@register_algorithm
class GAIL:
    name = "gail"
    summary = "Imitates an expert by practising, with no reward. Needs fewer of its episodes than cloning."
    Config = GAILConfig
    spaces = Spaces()
    step_unit = "steps"
    needs_dataset = True
    presets = {
        "CartPole-v1": Preset(
            100_000, {"n_envs": 8, "n_steps": 128, "batch_size": 256, "learning_rate": 1e-3}
        ),
        "Pendulum-v1": Preset(
            200_000,
            {
                "n_envs": 8,
                "n_steps": 256,
                "batch_size": 256,
                "gamma": 0.95,
                "learning_rate": "lin_1e-3_to_1e-4",
            },
        ),
    }

    def __init__(self, config: GAILConfig, context: Context) -> None:
        self._config, self._context = config, context
        networks = self.networks = Networks(config, context).to(context.device)
        players = torch.nn.ParameterList([*networks.actor_parameters(), *networks.critic.parameters()])
        self._step = context.gradient_step(
            networks, players, partial(ppo_loss, networks, config.normalize_advantage), epsilon=1e-5
        )
        self._discriminator_step = context.gradient_step(
            networks, networks.discriminator, self._discriminator_loss
        )
        self._rng = context.generator("ppo")
        self._state = TrainingState(
            networks=networks, step=self._step, discriminator_step=self._discriminator_step, rng=self._rng
        )

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        config, networks = self._config, self.networks
        steps = sampler.steps(networks.exploring(self._rng), config.n_steps)
        own = self._pairs(sampler.normalizer.observations(steps.observation), steps.action).reshape(
            steps.reward.size, -1
        )
        self._discriminate(sampler, own)
        # -log(1 - D), where D is the belief that it was the expert.
        reward = np.logaddexp(0, predict(networks.discriminator, own, self._context.device))
        rollout, figures = networks.valued(steps, reward.reshape(steps.reward.shape), sampler.normalizer)
        rollout["old_log_prob"] = networks.log_probs(rollout["observation"], rollout["action"])
        controls = config.controls(self._context, sampler.steps_taken)
        for batch in minibatches(config.n_epochs, config.batch_size, self._rng, **rollout):
            self._step(**controls, **batch)
        figures |= {"imitation_reward": float(reward.mean()), "learning_rate": controls["learning_rate"]}
        return self._discriminator_step.means() | self._step.means() | figures

    def _pairs(self, observation: Array | Tensor, action: Array) -> Array:
        return np.concatenate([observation, self.networks.distribution.as_input(action)], axis=-1)

    def _discriminate(self, sampler: Sampler, own: Array) -> None:
        config, rng = self._config, self._rng
        learning_rate = self._context.scheduled("discriminator_learning_rate", sampler.steps_taken)
        for rows in rng.integers(len(own), size=(config.discriminator_steps, config.batch_size)):
            shown = sampler.recordings.sample(config.batch_size, sampler.normalizer, rng)
            self._discriminator_step(
                learning_rate,
                own=own[rows],
                expert=self._pairs(shown.observation, shown.action),
                share=rng.random((config.batch_size, 1)),
                gradient_penalty=config.gradient_penalty,
            )

    def _discriminator_loss(
        self, own: Tensor, expert: Tensor, share: Tensor, gradient_penalty: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        discriminator = self.networks.discriminator
        ours, theirs = discriminator(own), discriminator(expert)
        loss = (functional.softplus(ours) + functional.softplus(-theirs)).mean()
        slope = torch.func.grad(lambda pairs: discriminator(pairs).sum())(own.lerp(expert, share))
        accuracy = ((ours < 0).float() + (theirs > 0).float()).mean() / 2
        penalty = gradient_penalty * slope.square().sum(dim=1).mean()
        return loss + penalty, {"discriminator_loss": loss, "discriminator_accuracy": accuracy}

    def policy(self) -> Policy:
        return self.networks.deterministic()

    def state_dict(self) -> State:
        return self._state.state_dict()

    def load_state_dict(self, state: State) -> None:
        self._state.load_state_dict(state)
