"""The workloads that every library trains, in the hyperparameter names of Stable-Baselines3 and rldeck."""

from typing import Any, NamedTuple


class Workload(NamedTuple):
    algorithm: str
    env: str
    params: dict[str, Any]
    steps: int
    """The steps of one timed round, or of a whole run."""


def _ppo(**overrides: Any) -> dict[str, Any]:
    return {"net_arch": [64, 64], "activation": "tanh", "learning_rate": 3e-4, "gamma": 0.99} | overrides


def _off_policy(**overrides: Any) -> dict[str, Any]:
    every_step = {"n_envs": 1, "train_freq": 1, "gradient_steps": 1, "learning_starts": 100}
    return every_step | {"buffer_size": 100_000, "activation": "relu", "learning_rate": 3e-4} | overrides


STEADY_STATE = {
    "ppo-cartpole": Workload(
        "ppo", "CartPole-v1", _ppo(n_envs=8, n_steps=128, batch_size=256, n_epochs=4), 40_960
    ),
    "ppo-hopper": Workload(
        "ppo", "Hopper-v5", _ppo(n_envs=1, n_steps=2048, batch_size=64, n_epochs=10), 6144
    ),
    "dqn-cartpole": Workload(
        "dqn",
        "CartPole-v1",
        # A constant, low epsilon, so that nearly every step needs a forward pass.
        _off_policy(
            batch_size=64,
            net_arch=[64, 64],
            target_update_interval=500,
            exploration_initial_eps=0.05,
            exploration_final_eps=0.05,
        ),
        4000,
    ),
    "sac-pendulum": Workload("sac", "Pendulum-v1", _off_policy(batch_size=256, net_arch=[256, 256]), 400),
}
# Speed-ups over Stable-Baselines3 on a CPU. A result below either is listed under the table.
TARGET_SPEEDUPS = {"ppo-cartpole": 6, "ppo-hopper": 5, "dqn-cartpole": 8, "sac-pendulum": 2.1}
MINIMUM_SPEEDUPS = {"ppo-cartpole": 3, "ppo-hopper": 3.5, "dqn-cartpole": 4, "sac-pendulum": 1.6}

# rldeck's preset with a constant learning rate, which all three libraries read alike.
SHORT_RUN = Workload(
    "ppo",
    "CartPole-v1",
    _ppo(n_envs=8, n_steps=32, batch_size=256, n_epochs=20, gamma=0.98, gae_lambda=0.8, learning_rate=1e-3),
    100_000,
)
EVALUATE_EVERY = 5120
EVALUATION_EPISODES = 10
SOLVED_RETURN = 475
