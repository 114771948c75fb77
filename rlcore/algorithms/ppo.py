"""Proximal policy optimisation (Schulman et al. 2017, arXiv:1707.06347), with the clipped objective.

Collect a rollout, estimate advantages, then take several passes of small steps that gain nothing
from moving an action's probability further than `clip_range`.

Departures: bounded actions are learned on a scale of -1 to 1. Old probabilities and values are
computed in one batch after the rollout, under the normaliser as it then stands.
"""

from functools import partial

from rlcore.algorithms.common.clipping import ON_POINTS, ClippedConfig, ppo_loss
from rlcore.algorithms.common.config import Preset
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.on_policy import ActorCritic, SmoothConfig, minibatches
from rlcore.algorithms.registry import register_algorithm, register_variant
from rlcore.core.protocols import Policy, State
from rlcore.core.state import TrainingState
from rlcore.data.sampler import Sampler
from rlcore.envs.spaces import Spaces
from rlcore.envs.task_families import BANDITS, POINT_NAVIGATION


class PPOConfig(SmoothConfig, ClippedConfig):
    pass


MANY_COPIES = {"n_envs": 16, "n_epochs": 4, "gae_lambda": 0.98}
NORMALISED = {"normalize_observations": True, "normalize_rewards": True}


@register_algorithm
class PPO:
    name = "ppo"
    summary = "A sturdy first choice for any action space. Needs many steps, but each is cheap."
    Config = PPOConfig
    spaces = Spaces()
    step_unit = "steps"
    presets = {
        "CartPole-v1": Preset(
            100_000,
            {
                "n_envs": 8,
                "n_steps": 32,
                "batch_size": 256,
                "n_epochs": 20,
                "gamma": 0.98,
                "gae_lambda": 0.8,
                "learning_rate": "lin_1e-3_to_1e-4",
            },
        ),
        "Acrobot-v1": Preset(1_000_000, MANY_COPIES | NORMALISED | {"n_steps": 256, "gae_lambda": 0.94}),
        "MountainCar-v0": Preset(1_000_000, MANY_COPIES | NORMALISED | {"n_steps": 16}),
        "LunarLander-v3": Preset(
            1_000_000, MANY_COPIES | {"n_steps": 1024, "gamma": 0.999, "ent_coef": 0.01}
        ),
        "Pendulum-v1": Preset(
            100_000,
            {
                "n_envs": 4,
                "n_steps": 1024,
                "gamma": 0.9,
                "learning_rate": "lin_1e-3_to_1e-4",
                "use_sde": True,
            },
        ),
        "rldeck/Arrows-v0": Preset(
            60_000,
            {
                "net_arch": [64],
                "activation": "relu",
                "n_envs": 8,
                "n_steps": 32,
                "n_epochs": 4,
                "gamma": 0,
                "learning_rate": 1e-3,
            },
        ),
        POINT_NAVIGATION: ON_POINTS,
        BANDITS: Preset(200_000, MANY_COPIES | {"n_steps": 100, "batch_size": 400, "ent_coef": 0.01}),
        "Atari": Preset(
            10_000_000,
            {
                "net_arch": [512],
                "activation": "relu",
                "clip_rewards": True,
                "n_envs": 8,
                "n_steps": 128,
                "batch_size": 256,
                "n_epochs": 4,
                "learning_rate": "lin_2.5e-4",
                "clip_range": 0.1,
                "ent_coef": 0.01,
            },
        ),
    }

    def __init__(self, config: PPOConfig, context: Context) -> None:
        self._config, self._context = config, context
        self.networks = ActorCritic(config, context).to(context.device)
        loss = partial(ppo_loss, self.networks, config.normalize_advantage)
        self._step = context.gradient_step(self.networks, self.networks, loss, epsilon=1e-5)
        self._rng = context.generator("ppo")
        self._state = TrainingState(networks=self.networks, step=self._step, rng=self._rng)

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        config = self._config
        rollout, figures = self.networks.collect(sampler, self._rng)
        rollout["old_log_prob"] = self.networks.log_probs(rollout["observation"], rollout["action"])
        controls = config.controls(self._context, sampler.steps_taken)
        for batch in minibatches(config.n_epochs, config.batch_size, self._rng, **rollout):
            self._step(**controls, **batch)
        return self._step.means() | figures | {"learning_rate": controls["learning_rate"]}

    def policy(self) -> Policy:
        return self.networks.deterministic()

    def state_dict(self) -> State:
        return self._state.state_dict()

    def load_state_dict(self, state: State) -> None:
        self._state.load_state_dict(state)


register_variant(
    PPO,
    "mt-ppo",
    "A sturdy first choice for a task family: PPO on all its tasks at once, told which it is in.",
    {},
    {POINT_NAVIGATION: ON_POINTS},
    observes_task=True,
)
