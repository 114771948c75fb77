"""Neural fitted Q iteration (Riedmiller 2005).

Turn the stored transitions into a regression problem with fixed targets, fit it, and begin again
with targets from the fitted network. By default ten such rounds follow each episode.

Departures: RMSProp on random batches in place of Rprop on all the data, as in ReinforcementLearning.jl.
The network has an output for each action. A round's targets come from a copy that is frozen for it.
"""

from gymnasium.spaces import Discrete
from torch import Tensor, nn

from rlcore.algorithms.common.config import Preset, defaults
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.off_policy import Experience, weighted_mean
from rlcore.algorithms.common.q_learning import EpsilonGreedy, GreedyConfig
from rlcore.algorithms.registry import register_algorithm
from rlcore.core.fields import Count
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Policy, State
from rlcore.core.state import TrainingState
from rlcore.data.sampler import Sampler
from rlcore.envs.spaces import Spaces
from rlcore.nn.distributions import pick
from rlcore.nn.inference import Predictor
from rlcore.nn.networks import TargetNetwork, frozen_copy
from rlcore.nn.policies import DeterministicPolicy
from rlcore.optim.gradient_step import PRIORITY


@defaults(
    net_arch=(32, 32),
    gamma=0.95,
    buffer_size=10_000,
    batch_size=128,
    learning_rate=1e-3,
    update_unit="episodes",
    learning_starts=1,
    gradient_steps=10,
)
class NFQConfig(GreedyConfig):
    fit_steps: Count = hyperparameter(
        10, "Gradient steps in each update, on the same targets.", ge=1, le=10**4
    )

    def gradient_steps_in(self, steps: int) -> int:
        return super().gradient_steps_in(steps) * self.fit_steps


@register_algorithm
class NFQ:
    name = "nfq"
    summary = "For small discrete tasks whose steps are dear: it refits all its data after every episode."
    Config = NFQConfig
    spaces = Spaces(actions=(Discrete,))
    step_unit = "steps"
    presets = {
        "CartPole-v1": Preset(10_000, {"normalize_observations": True, "gamma": 0.98, "gradient_steps": 30})
    }

    def __init__(self, config: NFQConfig, context: Context) -> None:
        self._config, self._context = config, context
        self._values = context.network(config, context.actions.choices[0])
        self._frozen = frozen_copy(self._values)
        self.networks = nn.ModuleDict({"online": self._values, "frozen": self._frozen}).to(context.device)
        self._step = context.gradient_step(self.networks, self._values, self._loss, optimizer="rmsprop")
        self._lagging = TargetNetwork(self._frozen, self._values)
        self._predict = Predictor(self._values, context.device)
        self._experience = Experience(config, context)
        self._greedy = EpsilonGreedy(config, context, self._experience)
        self._state = TrainingState(
            networks=self.networks, step=self._step, replay=self._experience.replay, rng=self._greedy.rng
        )

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        for _ in range(self._experience.collect(sampler, self._greedy.policy(self._predict, sampler))):
            self._lagging.move(1.0)
            for _ in range(self._config.fit_steps):
                self._experience.learn(sampler, self._step)
        figures = self._experience.figures(sampler, self._step)
        return figures and figures | {"epsilon": self._greedy.epsilon(sampler)}

    def _loss(
        self,
        observation: Tensor,
        action: Tensor,
        reward: Tensor,
        next_observation: Tensor,
        discount: Tensor,
        weight: Tensor | None = None,
    ) -> tuple[Tensor, dict[str, Tensor]]:
        value = pick(self._values(observation), action[:, 0])
        error = value - (reward + discount * self._frozen(next_observation).amax(dim=1))
        loss = weighted_mean(error.square(), weight)
        return loss, {"loss": loss, "q_value": value.mean(), PRIORITY: error}

    def policy(self) -> Policy:
        return DeterministicPolicy(self._values, lambda values: values.argmax(dim=1), self._context.device)

    def state_dict(self) -> State:
        return self._state.state_dict()

    def load_state_dict(self, state: State) -> None:
        self._state.load_state_dict(state)
