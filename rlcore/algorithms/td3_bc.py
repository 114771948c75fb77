"""TD3+BC (Fujimoto and Gu 2021, arXiv:2106.06860): TD3 on a dataset, held near the dataset's actions.

A critic is wrong about actions that it has never seen, and an actor would seek out just those. So the
actor also pays for its distance from the recorded action. Values are divided by their mean size, so
that one `alpha` suits rewards of any scale.
"""

from gymnasium.spaces import Box
from torch import Tensor

from rlcore.algorithms.common.config import Preset, defaults
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.offline import UPDATES_PER_ITERATION, OfflineConfig
from rlcore.algorithms.common.twin_delayed import TwinDelayed, TwinDelayedConfig
from rlcore.algorithms.registry import register_algorithm
from rlcore.core.fields import Real
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Policy, State
from rlcore.core.schedules import Coefficient
from rlcore.core.state import TrainingState
from rlcore.data.sampler import Sampler
from rlcore.envs.spaces import Spaces


@defaults(net_arch=(256, 256))
class TD3BCConfig(OfflineConfig, TwinDelayedConfig):
    gamma: Real = hyperparameter(0.99, "Discount per step on future rewards.", ge=0, le=1, basic=True)
    alpha: Coefficient = hyperparameter(2.5, "From cloning (0) to trusting the critic.", basic=True)


@register_algorithm
class TD3BC:
    name = "td3+bc"
    summary = "Improves on a dataset of mixed quality, with no environment. Cheaper than CQL."
    Config = TD3BCConfig
    spaces = Spaces(actions=(Box,), bounded_actions_only=True)
    step_unit = "updates"
    needs_dataset = True
    presets = {
        "Pendulum-v1": Preset(
            30_000,
            # ReLU critics rise without bound where the data is thin, and tanh ones level off.
            {
                "net_arch": [64, 64],
                "activation": "tanh",
                "learning_rate": "lin_2e-3",
                "gamma": 0.95,
                "tau": 0.02,
                "alpha": 30,
            },
        )
    }

    def __init__(self, config: TD3BCConfig, context: Context) -> None:
        self._config, self._context = config, context
        self._learning = TwinDelayed(config, context, self._actor_loss)
        self.networks, self._rng = self._learning.networks, context.generator("batches")
        self._state = TrainingState(**self._learning.parts, rng=self._rng)

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        config, learning = self._config, self._learning
        learning_rate, alpha = (
            self._context.scheduled(name, sampler.steps_taken) for name in ("learning_rate", "alpha")
        )
        for _ in range(UPDATES_PER_ITERATION):
            batch = sampler.recordings.sample(config.batch_size, sampler.normalizer, self._rng, config.gamma)
            learning.critic_step(
                learning_rate, blur=learning.blur(config.batch_size, self._rng), **batch._asdict()
            )
            learning.update_actor_if_due(
                learning_rate, observation=batch.observation, action=batch.action, alpha=alpha
            )
        sampler.count_updates(UPDATES_PER_ITERATION)
        return learning.actor_step.means() | learning.critic_step.means() | {"learning_rate": learning_rate}

    def _actor_loss(
        self, observation: Tensor, action: Tensor, alpha: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        chosen = self._learning.actor(observation)
        value = self._learning.value(observation, chosen)
        cloning_loss = (chosen - action).square().mean()
        loss = cloning_loss - alpha * value.mean() / (value.detach().abs().mean() + 1e-8)
        return loss, {"actor_loss": loss, "cloning_loss": cloning_loss}

    def policy(self) -> Policy:
        return self._learning.policy()

    def state_dict(self) -> State:
        return self._state.state_dict()

    def load_state_dict(self, state: State) -> None:
        self._state.load_state_dict(state)
