"""What a batched environment shows once it is run, saved and restored."""

from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from rlcore.core.protocols import Array
from rlcore.envs import catalog, trials
from rlcore.envs.batched import traits
from rlcore.envs.batched.resumable import ResumableBatchedEnv
from rlcore.envs.flat_env import StepOptions
from rlcore.envs.layers import may_shape_rewards
from rlcore.envs.spaces import ActionCodec
from rlcore.spec.experiment import EnvConfig

N_ENVS = 3


class BatchedTrial(NamedTuple):
    inexact: str
    """Why a resume would be approximate, if it would."""
    declares_autoreset: bool
    hides_own_rewards: bool
    """Whether its sub-environments have wrappers that may change rewards."""


def batched_trial(config: EnvConfig, steps: int | None = None) -> BatchedTrial:
    """Raises `SpecError` if the environment fails."""
    return _trial(config.model_dump_json(), trials.trial_steps(config) if steps is None else steps)


@lru_cache(maxsize=256)
def _trial(config_json: str, steps: int) -> BatchedTrial:
    config = EnvConfig.model_validate_json(config_json)
    instance = partial(
        catalog.trial_env, config, "cannot take a step", partial(catalog.batched_env, config, N_ENVS)
    )
    options, rng = StepOptions(masked=bool(config.action_masks)), np.random.default_rng(0)
    with instance() as made, traits.sub_environment(made) as plain:
        declares, hides = bool(traits.declared_mode(made)), bool(plain and may_shape_rewards(plain))
        original = ResumableBatchedEnv(made, np.random.default_rng(0), options)
        # So that the replay begins in the middle of episodes, as it does in a run.
        original.save_interval = steps // 3
        original.reset()
        for _ in range(steps):
            original.step(_random_actions(original, options.masked, rng))
        saved = original.state_dicts()
    with instance() as made:
        twin = ResumableBatchedEnv(made, np.random.default_rng(1), options)
        twin.reset()
        return BatchedTrial("".join(twin.restore(saved)[0].reasons), declares, hides)


def _random_actions(batch: ResumableBatchedEnv, masked: bool, rng: np.random.Generator) -> Array:
    """Legal ones, where the observations end with masks."""
    codec = ActionCodec(batch.env.single_action_space)
    scores = rng.random((N_ENVS, sum(codec.choices)))
    if masked:
        scores += batch.observation[:, -scores.shape[1] :]
    choices = [part.argmax(axis=1) for part in np.split(scores, np.cumsum(codec.choices), axis=1)[:-1]]
    return np.column_stack([rng.uniform(-1, 1, (N_ENVS, codec.continuous)), *choices]).astype(np.float32)
