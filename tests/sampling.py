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


@contextmanager
def sampler_of(env, n_envs=1, subprocesses=False, **env_args):
    seeds = [generator(0, index) for index in range(n_envs)]
    with (
        closing(EnvProcesses(2 * subprocesses)) as processes,
        closing(
            make_vec_env(
                resolve(tiny_spec(env=env, env_args=env_args)).training_env,
                seeds,
                StepOptions(),
                resumable=True,
                processes=processes,
            )
        ) as opened,
    ):
        yield Sampler(opened, RAW)
