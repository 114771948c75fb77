"""Scores a policy on environments and seeds of its own, so that it cannot disturb training."""

import logging
from contextlib import closing

import numpy as np

from rlcore.config import AlgorithmConfig
from rlcore.envs import catalog
from rlcore.normalizer import Normalizer
from rlcore.protocols import Policy
from rlcore.randomness import generator
from rlcore.sampler import Sampler, open_copies
from rlcore.spec.experiment import ExperimentSpec

log = logging.getLogger(__name__)


def generators(seed: int, step: int, copies: int) -> list[np.random.Generator]:
    return [generator(seed, "evaluation", step, index) for index in range(copies)]


def play(
    policy: Policy,
    normalizer: Normalizer,
    spec: ExperimentSpec,
    config: AlgorithmConfig,
    seed: int,
    step: int,
) -> list[float]:
    """The returns of exactly `spec.evaluation.episodes` episodes, fixed by `seed` and `step`."""
    settings = spec.evaluation
    seeds = generators(seed, step, copies=min(settings.envs, settings.episodes))
    with closing(open_copies(spec, seeds, config.subprocess_envs, settings.max_length)) as copies:
        episodes = Sampler(copies, normalizer).episodes(policy, settings.episodes)
    if settings.max_length != catalog.inspect(spec).time_limit and (
        cut := sum(episode.length == settings.max_length for episode in episodes)
    ):
        log.warning(
            "%d evaluation episodes were cut at evaluation.max_length, %s steps.", cut, settings.max_length
        )
    return [episode.total_reward for episode in episodes]
