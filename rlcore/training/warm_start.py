"""Warm start: a run that begins with the networks of another, such as PPO from a cloned policy."""

import logging
from collections import defaultdict
from itertools import takewhile
from typing import Any

import numpy as np
from gymnasium.spaces import flatdim

from rlcore.algorithms.agent import Agent, load_agent
from rlcore.core.errors import spec_error
from rlcore.envs.space_json import EnvSpaces
from rlcore.snapshots.reader import SnapshotFile

log = logging.getLogger(__name__)

TEST_OBSERVATIONS = 16


def load_networks(snapshot: SnapshotFile, agent: Agent) -> None:
    """The policy must fit. Of the rest, such as critics, each part that fits comes along."""
    source, saved = load_agent(snapshot), snapshot.section("networks")
    if reason := EnvSpaces.of(source).mismatch(EnvSpaces.of(agent), "Its policy", "this environment"):
        raise spec_error("start_from", reason)
    initial, saved_parts = agent.algorithm.networks.state_dict(), _parts(saved)
    taken = {part: shapes for part, shapes in _parts(initial).items() if saved_parts.get(part) == shapes}
    weights = {name: saved[name] for shapes in taken.values() for name in shapes}
    agent.algorithm.networks.load_state_dict(initial | weights)
    if (moments := agent.normalizer.observation_moments) and source.normalizer.observation_moments:
        moments.load_state_dict(source.normalizer.observation_moments.state_dict())
    agent.wrapper_statistics = source.wrapper_statistics
    if not _act_alike(source, agent):
        raise spec_error(
            "start_from", "Its networks do not match: with them, this run would act differently."
        )
    log.info("It starts from these networks of %s: %s.", source.algorithm.name, ", ".join(taken))


def _parts(weights: dict[str, Any]) -> dict[str, dict[str, tuple[int, ...]]]:
    """By the name of the module that holds numbered layers."""
    parts: dict[str, dict[str, tuple[int, ...]]] = defaultdict(dict)
    for name, tensor in weights.items():
        parts[".".join(takewhile(lambda word: not word.isdecimal(), name.split(".")))][name] = tensor.shape
    return parts


def _act_alike(first: Agent, second: Agent) -> bool:
    shape = TEST_OBSERVATIONS, flatdim(first.observation_space) + first.mask_size
    observations = np.random.default_rng(0).standard_normal(shape, np.float32)
    actions = [
        agent.algorithm.policy().act(agent.normalizer.observations(observations), None).action
        for agent in (first, second)
    ]
    # One of the two may be on a GPU.
    return bool(np.isclose(actions[0], actions[1], rtol=1e-3, atol=1e-4).mean() > 0.9)
