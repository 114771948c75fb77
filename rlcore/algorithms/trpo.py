"""Trust region policy optimisation (Schulman et al. 2015, arXiv:1502.05477), and TNPG (Duan et al. 2016).

Step along the natural gradient as far as a quadratic model keeps the policy within `target_kl` of the
old one, then shorten the step until it truly stays within that and improves the objective. The
truncated natural policy gradient takes the full step on trust.

Departure: advantages come from a learned critic (Schulman et al. 2016). Only its fit can be compiled.
"""

import torch
from torch import Tensor

from rlcore.algorithms.common.config import Preset, defaults
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.on_policy import ActorCritic, CriticFitConfig, standardised
from rlcore.algorithms.registry import register_algorithm, register_variant
from rlcore.core.protocols import Policy, State
from rlcore.core.state import TrainingState
from rlcore.data.sampler import Sampler
from rlcore.envs.spaces import Spaces
from rlcore.envs.task_families import POINT_NAVIGATION
from rlcore.optim import trust_region
from rlcore.optim.trust_region import TrustRegionConfig


@defaults(learning_rate=1e-3)
class TRPOConfig(TrustRegionConfig, CriticFitConfig):
    pass


@register_algorithm
class TRPO:
    name = "trpo"
    summary = "Bounds each change of the policy, so it needs little tuning. Slow on large networks."
    Config = TRPOConfig
    spaces = Spaces()
    step_unit = "steps"
    presets = {
        "CartPole-v1": Preset(
            100_000,
            {
                "n_envs": 2,
                "n_steps": 512,
                "batch_size": 512,
                "cg_damping": 1e-3,
                "gae_lambda": 0.98,
                "n_critic_updates": 20,
            },
        )
    }

    def __init__(self, config: TRPOConfig, context: Context) -> None:
        self._config, self._context = config, context
        self.networks = ActorCritic(config, context).to(context.device)
        self._critic_step = context.gradient_step(
            self.networks, self.networks.critic, self.networks.value_loss
        )
        self._rng = context.generator("actions")
        self._state = TrainingState(networks=self.networks, critic_step=self._critic_step, rng=self._rng)

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        rollout, figures = self.networks.collect(sampler, self._rng)
        observation, action, advantage = (
            torch.tensor(rollout[name], device=self._context.device)
            for name in ("observation", "action", "advantage")
        )
        learning_rate, target_kl = (
            self._context.scheduled(name, sampler.steps_taken) for name in ("learning_rate", "target_kl")
        )
        advantage = standardised(advantage, self._config.normalize_advantage)
        figures |= self._improve(observation, action, advantage, target_kl)
        for batch in self._config.critic_batches(rollout, self._rng):
            self._critic_step(learning_rate, **batch)
        return self._critic_step.means() | figures | {"learning_rate": learning_rate}

    def _improve(
        self, observation: Tensor, action: Tensor, advantage: Tensor, target_kl: float
    ) -> dict[str, float]:
        config, distribution = self._config, self.networks.distribution
        parameters = list(self.networks.actor_parameters())
        # Copies, since the log deviation is a weight that is about to change.
        old, old_log_std = (part.detach().clone() for part in self.networks(observation))
        old_log_prob, entropy = distribution.log_prob_and_entropy(old, old_log_std, action)

        def gain_and_divergence() -> tuple[Tensor, Tensor]:
            output, log_std = self.networks(observation)
            log_prob, _ = distribution.log_prob_and_entropy(output, log_std, action)
            gain = ((log_prob - old_log_prob).expm1() * advantage).mean()
            return gain, distribution.divergence(old, old_log_std, output, log_std).mean()

        figures = trust_region.improve(gain_and_divergence, parameters, config, target_kl)
        return figures | {"entropy": entropy.mean().item()}

    def policy(self) -> Policy:
        return self.networks.deterministic()

    def state_dict(self) -> State:
        return self._state.state_dict()

    def load_state_dict(self, state: State) -> None:
        self._state.load_state_dict(state)


register_variant(
    TRPO,
    "tnpg",
    "The natural gradient itself: TRPO with no line search. Choose it to study that step.",
    {"line_search_max_iter": 0},
    TRPO.presets,
)
register_variant(
    TRPO,
    "mt-trpo",
    "TRPO on all the tasks of a family at once, told which it is in.",
    {},
    {POINT_NAVIGATION: Preset(100_000, {"n_envs": 16, "n_steps": 100, "batch_size": 200, "gamma": 0.9})},
    observes_task=True,
)
