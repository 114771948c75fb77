"""Trains with Rejax, whose environment is compiled together with its learner. It never evaluates."""

from collections.abc import Iterator
from importlib import import_module
from typing import Any

from benchmarks.training.workloads import Workload


def rounds(workload: Workload, package: str) -> Iterator[int]:
    jax, params = import_module("jax"), workload.params
    rollout = params["n_envs"] * params["n_steps"]
    algorithm = import_module(package).PPO.create(
        env=workload.env,
        agent_kwargs={"activation": params["activation"], "hidden_layer_sizes": params["net_arch"]},
        num_envs=params["n_envs"],
        num_steps=params["n_steps"],
        num_minibatches=rollout // params["batch_size"],
        num_epochs=params["n_epochs"],
        learning_rate=params["learning_rate"],
        gamma=params["gamma"],
        max_grad_norm=0.5,
        ent_coef=0.0,
    )

    def iterate(_: int, state: Any) -> Any:
        return algorithm.train_iteration(state)

    one_round = jax.jit(lambda state: jax.lax.fori_loop(0, workload.steps // rollout, iterate, state))
    # Twice, since the first call's result has other weak types, which would compile again.
    state = one_round(algorithm.init_state(jax.random.PRNGKey(0)))
    while True:
        state = one_round(state)
        yield int(state.global_step)
