"""Trains with Stable-Baselines3 or SBX as their own examples do, without a logger."""

from collections.abc import Iterator
from importlib import import_module
from typing import Any

import torch
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecFrameStack

from benchmarks.training.workloads import EVALUATE_EVERY, EVALUATION_EPISODES, Workload


def _model(workload: Workload, seed: int, package: str, device: str) -> Any:
    torch.set_num_threads(1)
    params = dict(workload.params)
    is_game = "NoFrameskip" in workload.env
    if is_game:
        import_module("ale_py")
        envs: Any = VecFrameStack(make_atari_env(workload.env, params.pop("n_envs"), seed), 4)
    else:
        envs = make_vec_env(workload.env, params.pop("n_envs"), seed)
    name = params.pop("activation")
    if package == "sbx":
        activation = getattr(import_module("flax.linen"), name)
    else:
        activation = {"tanh": torch.nn.Tanh, "relu": torch.nn.ReLU}[name]
    policy_kwargs = {"net_arch": params.pop("net_arch"), "activation_fn": activation}
    if is_game:
        # Its CNN ends with the layer of 512. As in rldeck, the actor and the critic have one each.
        policy_kwargs |= {"net_arch": []} | (
            {"share_features_extractor": False} if workload.algorithm == "ppo" else {}
        )
    algorithm = getattr(import_module(package), workload.algorithm.upper())
    return algorithm(
        "CnnPolicy" if is_game else "MlpPolicy",
        envs,
        policy_kwargs=policy_kwargs,
        seed=seed,
        device=device,
        **params,
    )


def rounds(workload: Workload, package: str, device: str = "cpu") -> Iterator[int]:
    model = _model(workload, 0, package, device)
    while True:
        yield model.learn(workload.steps, reset_num_timesteps=False).num_timesteps


def evaluations(workload: Workload, seed: int, package: str) -> Iterator[float]:
    model, envs = _model(workload, seed, package, "cpu"), make_vec_env(workload.env, 4, seed + 1000)
    while (remaining := workload.steps - model.num_timesteps) > 0:
        model.learn(min(EVALUATE_EVERY, remaining), reset_num_timesteps=False)
        score: Any = evaluate_policy(model, envs, EVALUATION_EPISODES)[0]
        yield float(score)
