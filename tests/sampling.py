"""A sampler over a test environment, with no algorithm."""

from contextlib import closing, contextmanager

import numpy as np

from rlcore.config import AlgorithmConfig
from rlcore.normalizer import Normalizer
from rlcore.policies import Memoryless
from rlcore.randomness import generator
from rlcore.sampler import Sampler, open_copies
from rlcore.spec.resolve import resolve
from tests.training import tiny_spec

YES = Memoryless(lambda seen: np.ones(len(seen)))
RAW = Normalizer(AlgorithmConfig(), 1)


@contextmanager
def sampler_of(env, copies=1, subprocesses=False, **env_args):
    seeds = [generator(0, index) for index in range(copies)]
    with closing(open_copies(resolve(tiny_spec(env=env, env_args=env_args)), seeds, subprocesses)) as opened:
        yield Sampler(opened, RAW)
