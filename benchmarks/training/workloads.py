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

SB3 = "Stable-Baselines3"
SB3_OPTIONS = {"package": "stable_baselines3"}
GPU_LIBRARIES: dict[str, dict[str, Any]] = {
    "rldeck": {"resources": {"device": "cuda"}},
    "rldeck, eager": {"resources": {"device": "cuda"}, "execution": "eager"},
    SB3: SB3_OPTIONS | {"device": "cuda"},
}


class Comparison(NamedTuple):
    """A workload against one peer. Options go to `LibraryProcess`."""

    workload: Workload
    options: dict[str, Any]
    peer: str
    peer_options: dict[str, Any]
    minimum: float
    target: float


def _cartpoles(n_envs: int, n_steps: int, batch_size: int, minimum: float, target: float) -> Comparison:
    params = _ppo(n_envs=n_envs, n_steps=n_steps, batch_size=batch_size, n_epochs=4)
    workload = Workload("ppo", "CartPole-v1", params, 32 * 8192 if n_envs > 8 else 12 * 8192)
    return Comparison(workload, {"vector_env": True}, "Rejax", {"package": "rejax"}, minimum, target)


_HOPPERS = Workload("ppo", "Hopper-v4", _ppo(n_envs=16, n_steps=128, batch_size=64, n_epochs=10), 8192)
_PIXELS = {"net_arch": [512], "activation": "relu", "learning_rate": 1e-4}
_PREPROCESSED = {"atari_preprocessing": True, "frame_stack": 4}
_PPO_PONG = _ppo(n_envs=8, n_steps=128, batch_size=256, n_epochs=4, **_PIXELS)
_DQN_PONG = _off_policy(
    batch_size=32,
    train_freq=4,
    buffer_size=10_000,
    target_update_interval=8000,
    exploration_initial_eps=0.05,
    exploration_final_eps=0.05,
    **_PIXELS,
)
COMPARISONS = {
    "ppo-256-cartpoles": _cartpoles(256, 32, 2048, 1, 1.5),
    "ppo-8-cartpoles": _cartpoles(8, 128, 256, 0, 0),
    "ppo-envpool-hoppers": Comparison(_HOPPERS, {"env": "envpool:Hopper-v4"}, SB3, SB3_OPTIONS, 3, 5),
    "ppo-hoppers-two-cores": Comparison(
        _HOPPERS._replace(env="Hopper-v5"),
        {"cores": 2, "resources": {"cpus": 2}, "more_params": {"subprocess_envs": True}},
        *("rldeck on one core", {}, 1.4, 1.7),
    ),
    "ppo-pong": Comparison(
        Workload("ppo", "PongNoFrameskip-v4", _PPO_PONG, 1024), _PREPROCESSED, SB3, SB3_OPTIONS, 1.3, 2
    ),
    "dqn-pong": Comparison(
        Workload("dqn", "PongNoFrameskip-v4", _DQN_PONG, 500), _PREPROCESSED, SB3, SB3_OPTIONS, 1.3, 2
    ),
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
