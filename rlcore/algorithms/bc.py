"""Behaviour cloning (Pomerleau 1991): make a dataset's actions as likely as can be.

It reads no reward, so it copies mistakes as faithfully as skill. Its network is PPO's actor.
"""

from torch import Tensor

from rlcore.algorithms.common.config import Preset, defaults
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.offline import UPDATES_PER_ITERATION, OfflineConfig
from rlcore.algorithms.common.on_policy import ActorConfig, StochasticActor
from rlcore.algorithms.registry import register_algorithm
from rlcore.core.protocols import Policy, State
from rlcore.core.state import TrainingState
from rlcore.data.sampler import Sampler
from rlcore.envs.spaces import Spaces


@defaults(activation="tanh", learning_rate=1e-3)
class BCConfig(OfflineConfig, ActorConfig):
    pass


@register_algorithm
class BC:
    name = "bc"
    summary = "Copies a dataset's actions. A sturdy first choice where they are an expert's."
    Config = BCConfig
    spaces = Spaces()
    step_unit = "updates"
    needs_dataset = True
    presets = {"CartPole-v1": Preset(5000, {}), "Pendulum-v1": Preset(20_000, {})}

    def __init__(self, config: BCConfig, context: Context) -> None:
        self._config, self._context = config, context
        self.networks = StochasticActor(config, context).to(context.device)
        self._step = context.gradient_step(self.networks, self.networks, self._loss)
        self._rng = context.generator("batches")
        self._state = TrainingState(networks=self.networks, step=self._step, rng=self._rng)

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        learning_rate = self._context.scheduled("learning_rate", sampler.steps_taken)
        for _ in range(UPDATES_PER_ITERATION):
            batch = sampler.recordings.sample(self._config.batch_size, sampler.normalizer, self._rng)
            self._step(learning_rate, observation=batch.observation, action=batch.action)
        sampler.count_updates(UPDATES_PER_ITERATION)
        return self._step.means() | {"learning_rate": learning_rate}

    def _loss(self, observation: Tensor, action: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        log_prob, entropy = self.networks.log_prob_and_entropy(observation, action)
        loss = -log_prob.mean()
        return loss, {"policy_loss": loss, "entropy": entropy.mean()}

    def policy(self) -> Policy:
        return self.networks.deterministic()

    def state_dict(self) -> State:
        return self._state.state_dict()

    def load_state_dict(self, state: State) -> None:
        self._state.load_state_dict(state)
