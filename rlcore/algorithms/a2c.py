"""Advantage actor-critic: the synchronous form of A3C (Mnih et al. 2016, arXiv:1602.01783).

Step many copies a few times, and take one RMSProp step on the policy gradient and the critic's error.

Departures: actor and critic share no layers. RMSProp's epsilon is outside the root, as in PyTorch.
"""

from torch import Tensor

from rlcore.algorithms.common.config import Preset, defaults
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.on_policy import ActorCritic, SmoothConfig, standardised
from rlcore.algorithms.registry import register_algorithm
from rlcore.core.fields import Real
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Policy, State
from rlcore.core.schedules import Coefficient
from rlcore.core.state import TrainingState
from rlcore.data.sampler import Sampler
from rlcore.envs.spaces import Spaces


@defaults(n_envs=8, n_steps=5, learning_rate=7e-4, gae_lambda=1.0, normalize_advantage=False)
class A2CConfig(SmoothConfig):
    ent_coef: Coefficient = hyperparameter(
        0.0, "Weight of the entropy bonus, which keeps the policy exploring."
    )
    vf_coef: Real = hyperparameter(0.5, "Weight of the critic's loss.", ge=0, le=100)
    max_grad_norm: Real = hyperparameter(
        0.5, "Gradients are scaled down to this norm. 0: never.", ge=0, le=10**6
    )

    def gradient_steps_in(self, steps: int) -> int:
        return steps // (self.n_steps * self.n_envs)


@register_algorithm
class A2C:
    name = "a2c"
    summary = "The least computing for each step. Choose it over PPO when the environment is very fast."
    Config = A2CConfig
    spaces = Spaces()
    step_unit = "steps"
    presets = {
        "CartPole-v1": Preset(500_000, {}),
        "Atari": Preset(
            10_000_000,
            {
                "net_arch": [512],
                "activation": "relu",
                "clip_rewards": True,
                "n_envs": 16,
                "ent_coef": 0.01,
                "vf_coef": 0.25,
            },
        ),
    }

    def __init__(self, config: A2CConfig, context: Context) -> None:
        self._config, self._context = config, context
        self.networks = ActorCritic(config, context).to(context.device)
        self._step = context.gradient_step(self.networks, self.networks, self._loss, 1e-5, "rmsprop")
        self._rng = context.generator("actions")
        self._state = TrainingState(networks=self.networks, step=self._step, rng=self._rng)

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        config = self._config
        rollout, figures = self.networks.collect(sampler, self._rng)
        learning_rate = self._context.scheduled("learning_rate", sampler.steps_taken)
        ent_coef = self._context.scheduled("ent_coef", sampler.steps_taken)
        self._step(learning_rate, config.max_grad_norm, ent_coef=ent_coef, vf_coef=config.vf_coef, **rollout)
        return self._step.means() | figures | {"learning_rate": learning_rate}

    def _loss(
        self,
        observation: Tensor,
        action: Tensor,
        advantage: Tensor,
        value_target: Tensor,
        ent_coef: Tensor,
        vf_coef: Tensor,
    ) -> tuple[Tensor, dict[str, Tensor]]:
        log_prob, entropies = self.networks.log_prob_and_entropy(observation, action)
        policy_loss = -(log_prob * standardised(advantage, self._config.normalize_advantage)).mean()
        value_loss, logged = self.networks.value_loss(observation, value_target)
        entropy = entropies.mean()
        loss = policy_loss + vf_coef * value_loss - ent_coef * entropy
        return loss, logged | {"policy_loss": policy_loss, "entropy": entropy}

    def policy(self) -> Policy:
        return self.networks.deterministic()

    def state_dict(self) -> State:
        return self._state.state_dict()

    def load_state_dict(self, state: State) -> None:
        self._state.load_state_dict(state)
