"""Specs in which any algorithm learns a tiny environment in a second or two, or just runs in one."""

import pytest
import torch
from gymnasium.spaces import Discrete

from rlcore.algorithms import registry
from rlcore.algorithms.agent import Agent
from rlcore.algorithms.common.config import EpisodicConfig, EvolutionConfig, OffPolicyConfig
from rlcore.envs import catalog
from rlcore.envs.spaces import unsupported_reason
from rlcore.planning import requirements
from tests.datasets import recorded
from tests.envs import SPACES
from tests.training import known_params, plan_for, tiny_spec

ALGORITHMS = {algorithm.name: algorithm for algorithm in registry.algorithms()}
WITH_REPLAY = [
    name for name, algorithm in ALGORITHMS.items() if issubclass(algorithm.Config, OffPolicyConfig)
]
EPISODIC = [
    name
    for name, algorithm in ALGORITHMS.items()
    if issubclass(algorithm.Config, EpisodicConfig | EvolutionConfig)
]
OFFLINE = [name for name, algorithm in ALGORITHMS.items() if requirements.is_offline(algorithm)]
ADAPTIVE = [name for name, algorithm in ALGORITHMS.items() if requirements.adapts(algorithm)]
MULTI_AGENT = [name for name, algorithm in ALGORITHMS.items() if requirements.is_multi_agent(algorithm)]
IMITATING = ("bc", "gail")
# Between them they take every path through the shared code, so CI tries them in every case.
THOROUGH = ("ppo", "dqn", "sac")

PROBING = {
    "net_arch": [32],
    "n_envs": 8,
    "batch_size": 64,
    "learning_rate": "lin_2e-2_to_2e-3",
    "gamma": 0.9,
    "buffer_size": 2000,
    "learning_starts": 200,
    "train_freq": 1,
    "gradient_steps": 2,
    "target_update_interval": 32,
    "tau": 0.5,
    "ent_coef": 0.02,
    "n_epochs": 4,
    "lstm_hidden_size": 16,
    "n_episodes": 64,
    "fit_steps": 5,
    "n_critics": 2,
    "n_quantiles": 8,
    "n_policy_quantiles": 8,
    "v_min": -2,
    "v_max": 12,
    "n_atoms": 29,
    "critic_learning_rate": 0.02,
    "target_kl": 0.05,
    "critic_target_kl": 0.1,
    "noise_std": 0.5,
    "cost_limit": 1,
    "feature_dim": 16,
}
SEARCHING = {"net_arch": [], "pop_size": 16, "n_eval_episodes": 4}
# One large step for each rollout, or none by gradients, needs other sizes.
PROBING_BY_NAME = {
    "ppo": {"target_kl": None},
    "mt-ppo": {"target_kl": None},
    "vpg": {"learning_rate": 0.05},
    "acktr": {"learning_rate": 0.25, "target_kl": 0.002},
    "reps": {"epsilon": 0.5},
    "nfq": {"gradient_steps": 1, "fit_steps": 2},
    "cem": SEARCHING | {"extra_std": 0.3},
    "cma-es": SEARCHING,
    "maml-trpo": {"n_envs": 2, "n_episodes": 16, "target_kl": 0.2, "inner_learning_rate": 0.01},
    "gail": {"discriminator_learning_rate": 0.02, "discriminator_steps": 5, "gamma": 0.5},
    "maml-ppo": {"n_envs": 2, "n_episodes": 16, "learning_rate": 0.05},
    "maml-vpg": {"n_envs": 2, "n_episodes": 16, "learning_rate": 0.05},
    "pearl": {"gradient_steps": 25, "batch_size": 32},
    "td3+bc": {"alpha": 20, "learning_rate": "lin_5e-3"},
    "iql": {"expectile": 0.9, "beta": 30},
    "drq-v2": {"learning_rate": "lin_3e-3"},
    "cql": {"conservative_weight": 0.001, "ent_coef": 0.001},
}


def case(name, *rest, in_ci=False):
    return pytest.param(name, *rest, marks=[] if in_ci or name in THOROUGH else [pytest.mark.full])


def slow_unless(quick, case):
    return case if quick else pytest.param(*case.values, marks=[*case.marks, pytest.mark.slow])


def slow_unless_thorough(name, *rest):
    return slow_unless(name in THOROUGH, pytest.param(name, *rest))


def fits(name, observations, actions):
    return not unsupported_reason(ALGORITHMS[name].spaces, SPACES[observations], SPACES[actions])


def simplest_actions(name):
    return "discrete" if Discrete in ALGORITHMS[name].spaces.actions else "box"


def probe(name, env, steps=1600, execution="eager", **env_args):
    params = PROBING | ({"n_steps": 1} if name in WITH_REPLAY else {}) | PROBING_BY_NAME.get(name, {})
    env_args = {"actions": simplest_actions(name)} | env_args
    rest = {"env_args": env_args, "evaluation": {"episodes": 20, "every": 0}, "execution": execution}
    if requirements.needs_dataset(ALGORITHMS[name]):
        # The others must find the best action for themselves.
        # But IQL keeps to the actions of its data by design, and must find the best among them.
        data = (20, True) if name in IMITATING else (200, 4 * (name == "iql"))
        rest["dataset"] = recorded(env, env_args, *data)
    steps //= 4 if name in OFFLINE else 1
    return tiny_spec(name, env, steps, known_params(name, params), **rest)


def drifting(name, params=None, **rest):
    rest = {"env_args": {"actions": simplest_actions(name)}} | rest
    return tiny_spec(name, "Drifting-v0", params=params, **rest)


def built(name, actions, **params):
    """An untrained algorithm for observations of one number."""
    plan = plan_for(drifting(name, params, env_args={"actions": actions}))
    env = catalog.inspect(plan.spec)
    return Agent(plan, env.observation_space, env.action_space).algorithm


def normal(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))
