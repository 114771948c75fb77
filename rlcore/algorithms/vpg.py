"""The vanilla policy gradient: REINFORCE (Williams 1992) with a learned baseline.

Take one step that makes each action likelier in proportion to how far its return beat the critic's
forecast, then fit the critic to those returns.

Departures: Adam. Where a rollout or a time limit cuts an episode, the critic stands in for the rest.
"""

from torch import Tensor

from rlcore.algorithms.common.config import Preset, defaults
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.on_policy import ActorCritic, CriticFitConfig, standardised
from rlcore.algorithms.registry import register_algorithm
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Policy, State
from rlcore.core.schedules import Coefficient, Rate
from rlcore.core.state import TrainingState
from rlcore.data.sampler import Sampler
from rlcore.envs.spaces import Spaces


@defaults(learning_rate=3e-3, gae_lambda=1.0, n_critic_updates=5)
class VPGConfig(CriticFitConfig):
    critic_learning_rate: Rate = hyperparameter(1e-3, "The critic's step size.")
    ent_coef: Coefficient = hyperparameter(
        0.0, "Weight of the entropy bonus, which keeps the policy exploring."
    )


@register_algorithm
class VPG:
    name = "vpg"
    summary = "The plainest policy gradient. Choose it to teach with, or as a baseline."
    Config = VPGConfig
    spaces = Spaces()
    step_unit = "steps"
    presets = {"CartPole-v1": Preset(200_000, {"n_envs": 8, "n_steps": 256})}

    def __init__(self, config: VPGConfig, context: Context) -> None:
        self._config, self._context = config, context
        networks = self.networks = ActorCritic(config, context).to(context.device)
        self._actor_step = context.gradient_step(networks, networks.actor_parameters(), self._policy_loss)
        self._critic_step = context.gradient_step(networks, networks.critic, networks.value_loss)
        self._rng = context.generator("actions")
        self._state = TrainingState(
            networks=networks, actor_step=self._actor_step, critic_step=self._critic_step, rng=self._rng
        )

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        rollout, figures = self.networks.collect(sampler, self._rng)
        learning_rate, critic_rate, ent_coef = (
            self._context.scheduled(name, sampler.steps_taken)
            for name in ("learning_rate", "critic_learning_rate", "ent_coef")
        )
        taken = {name: rollout[name] for name in ("observation", "action", "advantage")}
        self._actor_step(learning_rate, 0.0, ent_coef=ent_coef, **taken)
        for batch in self._config.critic_batches(rollout, self._rng):
            self._critic_step(critic_rate, **batch)
        # grad_norm is the actor's.
        return (
            self._critic_step.means() | self._actor_step.means() | figures | {"learning_rate": learning_rate}
        )

    def _policy_loss(
        self, observation: Tensor, action: Tensor, advantage: Tensor, ent_coef: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        log_prob, entropies = self.networks.log_prob_and_entropy(observation, action)
        policy_loss = -(log_prob * standardised(advantage, self._config.normalize_advantage)).mean()
        entropy = entropies.mean()
        return policy_loss - ent_coef * entropy, {"policy_loss": policy_loss, "entropy": entropy}

    def policy(self) -> Policy:
        return self.networks.deterministic()

    def state_dict(self) -> State:
        return self._state.state_dict()

    def load_state_dict(self, state: State) -> None:
        self._state.load_state_dict(state)
