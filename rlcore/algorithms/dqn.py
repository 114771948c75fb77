"""Deep Q-learning (Mnih et al. 2015), with three refinements as settings.

Fit action values to bootstrapped targets from a lagging copy of the network, and act greedily
except for a falling share of random actions. `double_q` is van Hasselt et al. 2016, `dueling` is
Wang et al. 2016, and `n_steps` gives uncorrected n-step targets as in Hessel et al. 2018.

Departures: Adam in place of RMSProp. The dueling streams share all layers but the last.
"""

import torch
from gymnasium.spaces import Discrete
from torch import Tensor, nn
from torch.nn import functional

from rlcore.config import Activation, Preset, Widths, setting
from rlcore.context import Context
from rlcore.distributions import pick
from rlcore.envs.spaces import Spaces
from rlcore.networks import Lagging, frozen_copy, mlp
from rlcore.policies import Deterministic, Memoryless
from rlcore.predictor import Predictor
from rlcore.protocols import Array, Policy, State
from rlcore.registry import register_algorithm
from rlcore.sampler import Sampler
from rlcore.schedules import Rate
from rlcore.spec.fields import Count, Real
from rlcore.state import Parts
from rlcore.update_schedule import ReplayConfig, UpdateSchedule

EXPLORATION = ("exploration_initial_eps", "exploration_final_eps", "exploration_fraction")


class DQNConfig(ReplayConfig):
    learning_rate: Rate = setting(5e-4, "Adam's step size. lin_5e-4 falls linearly to zero.", basic=True)
    batch_size: Count = setting(64, "Transitions in a gradient step.", ge=1, le=10**6, basic=True)
    target_update_interval: Count = setting(
        500, "Steps between updates of the target network.", ge=1, le=10**9
    )
    tau: Real = setting(1.0, "How far the target network moves at each update. 1 copies.", gt=0, le=1)
    exploration_initial_eps: Real = setting(1.0, "Share of random actions at the start.", ge=0, le=1)
    exploration_final_eps: Real = setting(0.05, "Share of random actions once it has fallen.", ge=0, le=1)
    exploration_fraction: Real = setting(
        0.1, "Share of the budget over which it falls.", gt=0, le=1, basic=True
    )
    double_q: bool = setting(True, "Pick the next action with the online network. Curbs overestimation.")
    dueling: bool = setting(
        False, "Learn a state's value apart from its actions' advantages.", shapes_state=True
    )
    max_grad_norm: Real = setting(10.0, "Gradients are scaled down to this norm. 0: never.", ge=0, le=10**6)
    net_arch: Widths = setting((64, 64), "Hidden widths of the Q network.", shapes_state=True, basic=True)
    activation: Activation = setting("relu", "The hidden layers' non-linearity.", shapes_state=True)


class QNetwork(nn.Module):
    def __init__(self, config: DQNConfig, inputs: int, actions: int) -> None:
        super().__init__()
        self.dueling = config.dueling
        self.layers = mlp(inputs, config.net_arch, actions + config.dueling, config.activation)

    def forward(self, observation: Tensor) -> Tensor:
        output: Tensor = self.layers(observation)
        if not self.dueling:
            return output
        value, advantage = output[:, :1], output[:, 1:]
        return value + advantage - advantage.mean(dim=1, keepdim=True)


@register_algorithm
class DQN:
    name = "dqn"
    summary = "For a small set of discrete actions. Reuses old experience, so it needs fewer steps than PPO."
    Config = DQNConfig
    spaces = Spaces(actions=(Discrete,))
    step_unit = "steps"
    presets = {
        "CartPole-v1": Preset(
            50_000,
            {
                "net_arch": [128, 128],
                "learning_rate": "lin_2e-3_to_1e-4",
                "buffer_size": 100_000,
                "n_steps": 5,
                "learning_starts": 1000,
                "train_freq": 250,
                "gradient_steps": 125,
                "target_update_interval": 250,
                "exploration_fraction": 0.16,
                "exploration_final_eps": 0.04,
            },
        ),
    }

    def __init__(self, config: DQNConfig, context: Context) -> None:
        self._config, self._context = config, context
        self._actions = context.actions.choices[0]
        self._online = QNetwork(config, context.observation_size, self._actions)
        self._target = frozen_copy(self._online)
        self.networks = nn.ModuleDict({"online": self._online, "target": self._target}).to(context.device)
        self._step = context.gradient_step(self.networks, self._online, self._loss)
        self._schedule = UpdateSchedule(config)
        self._replay = context.replay(config.buffer_size, config.n_envs)
        self._lagging = Lagging(self._target, self._online)
        self._predict = Predictor(self._online.layers, context.device)
        self._rng = context.generator("exploration")
        self._state = Parts(networks=self.networks, step=self._step, replay=self._replay, rng=self._rng)

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        config, before = self._config, sampler.steps_taken
        exploring = Memoryless(lambda seen: self._explore(seen, self._epsilon(sampler)))
        transitions, updates = self._schedule.collect(sampler, exploring)
        self._replay.add(transitions)

        intervals = (
            sampler.steps_taken // config.target_update_interval - before // config.target_update_interval
        )
        if intervals:
            self._lagging.move(1 - (1 - config.tau) ** intervals)
        if not updates:
            return {}
        learning_rate = self._context.scheduled("learning_rate", sampler.steps_taken)
        for _ in range(updates):
            batch = self._replay.sample(config.batch_size, sampler.normalizer, config.gamma, config.n_steps)
            self._step(learning_rate, config.max_grad_norm, **batch._asdict())
        return self._step.means() | {"epsilon": self._epsilon(sampler), "learning_rate": learning_rate}

    def _epsilon(self, sampler: Sampler) -> float:
        config = self._config
        if self._schedule.warming_up(sampler):
            return 1.0
        fallen = min(
            self._context.progress(sampler.steps_taken, *EXPLORATION) / config.exploration_fraction, 1.0
        )
        return config.exploration_initial_eps * (1 - fallen) + config.exploration_final_eps * fallen

    def _explore(self, observation: Array, epsilon: float) -> Array:
        # With dueling, the first column is the state's value, which does not change the best action.
        action: Array = self._predict(observation)[:, -self._actions :].argmax(axis=1)
        for index, draw in enumerate(self._rng.random(len(action)).tolist()):
            if draw < epsilon:
                action[index] = self._rng.integers(self._actions)
        return action

    def _loss(
        self, observation: Tensor, action: Tensor, reward: Tensor, next_observation: Tensor, discount: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        with torch.no_grad():
            next_values = self._target(next_observation)
            judge = self._online(next_observation) if self._config.double_q else next_values
            target = reward + discount * pick(next_values, judge.argmax(dim=1))
        value = pick(self._online(observation), action[:, 0])
        loss = functional.smooth_l1_loss(value, target)
        return loss, {"loss": loss, "q_value": value.mean()}

    def policy(self) -> Policy:
        return Deterministic(self._online, lambda values: values.argmax(dim=1), self._context.device)

    def state_dict(self) -> State:
        return self._state.state_dict()

    def load_state_dict(self, state: State) -> None:
        self._state.load_state_dict(state)
