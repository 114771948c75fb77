"""Small datasets, each made once in a process."""

import json
import tempfile
from functools import cache
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array

from rlcore.data.datasets import minari_files
from rlcore.data.datasets.episodes import EpisodeData

_FOLDER = tempfile.TemporaryDirectory()


def episode_of(env, seed, expert=False):
    observations, actions, outcomes = [env.reset(seed=seed)[0]], [], []
    env.action_space.seed(seed)
    while not (outcomes and any(outcomes[-1][1:])):
        if expert:
            actions.append(env.unwrapped.best_action())
        elif isinstance(env.action_space, gym.spaces.Box) and not (np.abs(env.action_space.high) < 1e9).all():
            actions.append(np.full(env.action_space.shape, 3, np.float32))
        else:
            actions.append(env.action_space.sample())
        observation, *outcome, _ = env.step(actions[-1])
        observations.append(observation)
        outcomes.append(outcome)
    stacked = [
        concatenate(space, values, create_empty_array(space, len(values)))
        for space, values in ((env.observation_space, observations), (env.action_space, actions))
    ]
    return EpisodeData(*stacked, *map(np.array, zip(*outcomes, strict=True)))


def write(path, env, episodes):
    minari_files.write(path, path.stem, env.observation_space, env.action_space, episodes)
    return path


def recorded(env="CartPole-v1", env_args=None, episodes=4, expert=False):
    """The path of so many episodes of random play, or of the best. `expert=4` gives both, 3 to 1."""
    return _recorded(env, json.dumps(env_args or {}), episodes, expert)


@cache
def _recorded(env_id, env_args, episodes, expert):
    env = gym.make(env_id, disable_env_checker=True, **json.loads(env_args))
    path = Path(_FOLDER.name, f"data{_recorded.cache_info().currsize}.zip")
    return str(
        write(path, env, (episode_of(env, seed, expert and not seed % expert) for seed in range(episodes)))
    )
