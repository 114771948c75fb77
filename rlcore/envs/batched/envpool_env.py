"""EnvPool's environments, by ids such as `envpool:Hopper-v4`."""

import warnings
from importlib import import_module
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from rlcore.core.errors import nearest, spec_error
from rlcore.core.protocols import Array
from rlcore.core.references import ENVPOOL

# Each would have a step give other environments than those that it was sent.
FIXED_ARGUMENTS = ("batch_size", "max_num_players")


def find_task(env_id: str) -> str:
    """The id as EnvPool spells it."""
    known, task = import_module("envpool").list_all_envs(), env_id[len(ENVPOOL) :].strip()
    if (
        found := task
        if task in known
        else next((name for name in known if name.lower() == task.lower()), None)
    ):
        return ENVPOOL + found
    hint = f"Did you mean {ENVPOOL}{match}?" if (match := nearest(task, known)) else ""
    raise spec_error("env", f"EnvPool has no environment {task!r}. {hint}".strip())


def is_atari(env_id: str) -> bool:
    module, *_ = import_module("envpool.registration").registry.specs[env_id.removeprefix(ENVPOOL)]
    return bool(module == "envpool.atari")


class EnvPool(VectorEnv[Any, Any, Any]):
    """A pool takes its seed when it is made, and answers a partial reset with those environments alone."""

    metadata = {"autoreset_mode": AutoresetMode.DISABLED, "render_modes": ["rgb_array"]}

    def __init__(self, task: str, num_envs: int, **arguments: Any) -> None:
        if fixed := [name for name in FIXED_ARGUMENTS if name in arguments]:
            raise spec_error("env_args", f"Leave {fixed[0]} out: every step is one of all the environments.")
        self._task, self._arguments, self.num_envs = task, arguments, num_envs
        self._pool = self._make(0)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.max_episode_steps = self._pool.config["max_episode_steps"]

    def _make(self, seed: int) -> Any:
        arguments = {"seed": seed} | self._arguments
        # It warns that it rounds the bounds of its spaces.
        with warnings.catch_warnings(action="ignore"):
            pool = import_module("envpool").make_gymnasium(self._task, num_envs=self.num_envs, **arguments)
            self.single_observation_space = pool.single_observation_space
            self.single_action_space = pool.single_action_space
        return pool

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        if seed is not None:
            self._pool = self._make(seed)
        if not options:
            self._observation, info = self._pool.reset()
            return self._observation, info
        rows = np.flatnonzero(options["reset_mask"]).astype(np.int32)
        observation, info = self._pool.reset(rows)
        self._observation = self._spread(observation, rows, self._observation)
        return self._observation, self._spread(info, rows, None)

    def _spread(self, value: Any, rows: Array, others: Any) -> Any:
        """`value` in these rows of a whole batch, with `others` or zeros in the rest."""
        if isinstance(value, dict):
            return {key: self._spread(item, rows, others and others[key]) for key, item in value.items()}
        whole = np.zeros((self.num_envs, *value.shape[1:]), value.dtype) if others is None else others.copy()
        whole[rows] = value
        return whole

    def step(self, actions: Any) -> Any:
        self._observation, *rest = self._pool.step(actions)
        return self._observation, *rest

    def render(self) -> Any:
        return self._pool.render()

    def close_extras(self, **_: Any) -> None:
        # Its threads end with it.
        vars(self).pop("_pool", None)
