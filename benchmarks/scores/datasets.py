"""The experts, and the datasets that they record for the rows that learn from one."""

from functools import cache
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import gymnasium as gym
from pydantic import BaseModel

import rlcore
from benchmarks.scores.seeds import FRESH_EPISODES, FRESH_SEED
from rlcore.algorithms import registry
from rlcore.data.datasets.summary import join
from rlcore.envs.space_json import EnvSpaces

# No row trains on it.
EXPERT_SEED = 100
EXPERTS = {"CartPole-v1": "ppo", "Pendulum-v1": "sac"}


class Portion(NamedTuple):
    episodes: int
    noise: float = 0
    trained: bool = True
    """If false, the policy is the expert's first snapshot, after a tenth of its budget."""


RECIPES = {"expert": [Portion(20)], "mixed": [Portion(25, noise=0.2), Portion(75, noise=1, trained=False)]}


class ReferenceScores(BaseModel):
    """The mean returns of a random policy and of the expert, on fresh episodes."""

    random: float
    expert: float


def path(root: Path, env: str, kind: str) -> Path:
    return root / "datasets" / env / f"{kind}.zip"


@cache
def prepare(root: Path, env: str, kind: str) -> ReferenceScores:
    target, algorithm = path(root, env, kind), EXPERTS[env]
    steps = registry.find_algorithm(algorithm).presets[env].steps
    spec = {
        "algorithm": algorithm,
        "env": env,
        "steps": steps,
        "seeds": [EXPERT_SEED],
        "execution": "compiled",
    }
    (expert,) = rlcore.train(spec, target.with_name("expert-run"))
    if not target.exists():
        first = min(expert.parent.glob("step-*.zip"), key=lambda file: int(file.stem.removeprefix("step-")))
        parts = [target.with_name(f"{kind}-{index}.zip") for index in range(len(RECIPES[kind]))]
        for seed, (part, portion) in enumerate(zip(parts, RECIPES[kind], strict=True)):
            rlcore.record(
                expert if portion.trained else first,
                part,
                episodes=portion.episodes,
                seed=seed,
                noise=portion.noise,
            )
        join([(str(part), {}) for part in parts], target, kind, EnvSpaces.of(rlcore.load_policy(expert)))
    returns = rlcore.evaluate(expert, episodes=FRESH_EPISODES, envs=20, seed=FRESH_SEED)
    return ReferenceScores(random=_random_return(env), expert=fmean(returns))


def _random_return(env_id: str) -> float:
    env, total = gym.make(env_id), 0.0
    env.action_space.seed(FRESH_SEED)
    for episode in range(FRESH_EPISODES):
        env.reset(seed=FRESH_SEED + episode)
        ended = False
        while not ended:
            _, reward, terminated, truncated, _ = env.step(env.action_space.sample())
            total, ended = total + float(reward), terminated or truncated
    return total / FRESH_EPISODES
