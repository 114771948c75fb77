"""A sampler over a test environment, with no algorithm."""

from contextlib import closing, contextmanager

import numpy as np

from rlcore.core.randomness import generator
from rlcore.data.normalizer import Normalizer
from rlcore.data.sampler import Sampler
from rlcore.envs.flat_env import StepOptions
from rlcore.envs.vector.make import make_vec_env
from rlcore.envs.vector.processes import EnvProcesses
from rlcore.nn.policies import StatelessPolicy
from rlcore.planning.resolve import resolve
from tests.training import tiny_spec

YES = StatelessPolicy(lambda observation: np.ones(len(observation)))
RAW = Normalizer(n_envs=1)


def sampler_of(env, n_envs=1, subprocesses=False, **env_args):
    return sampler_for({"env": env, "env_args": env_args}, n_envs, 2 * subprocesses)


@contextmanager
def sampler_for(spec, n_envs, processes=0, **options):
    config, seeds = resolve(tiny_spec(**spec)).training_env, [generator(0, index) for index in range(n_envs)]
    options = StepOptions(**options)
    with (
        closing(EnvProcesses(processes)) as workers,
        closing(make_vec_env(config, seeds, options, resumable=True, processes=workers)) as envs,
    ):
        yield Sampler(envs, RAW, info_keys=options.info_keys)
