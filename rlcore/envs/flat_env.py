"""An environment as the sampler steps it: flat observations and actions, checked steps, episode metrics."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
from gymnasium.spaces import Box, flatdim

from rlcore.core.errors import RLCoreError, StepError
from rlcore.core.fields import short_repr
from rlcore.core.protocols import Array, State
from rlcore.envs import action_masks, wrapper_statistics
from rlcore.envs.episode_info import EpisodeInfo, lookup
from rlcore.envs.layers import Env, may_shape_rewards
from rlcore.envs.multi_agent.joint_env import JointEnv
from rlcore.envs.observations import observation_writer
from rlcore.envs.rewards import LARGEST_FLOAT32, OwnReward, checked_reward
from rlcore.envs.spaces import ActionCodec
from rlcore.envs.task_switch import TaskSwitch

OLD_STEP = (
    "four values, as the old Gym did. Gymnasium's step returns observation, reward, terminated, "
    "truncated and info"
)
UNSEEDED = -1
# In steps. A seed has the emulator load its game anew, which takes as long as 200 steps.
ATARI_SEED_INTERVAL = 5000


class StepOptions(NamedTuple):
    max_length: int | None = None
    masked: bool = False
    """Whether the action mask follows the observation in its flat row."""
    own_returns: bool = True
    log_info: Mapping[str, str] | None = None
    info_keys: tuple[str, ...] = ()
    """The keys of `info` that an algorithm asks for at every step."""
    dtype: type = np.float32
    """Of flat observations. It may be uint8 where they hold only images and flags."""


class EpisodeEnd(NamedTuple):
    final_observation: Array
    terminated: bool
    truncated: bool
    total_reward: float
    """As the wrappers give it, which is what an algorithm learns from."""
    length: int
    metrics: dict[str, float]
    """What to log: `return`, `length`, and where there are any `shaped_return` and the values from `info`."""


@dataclass(slots=True)
class StepLog:
    """The actions of a replay, and checksums of what they led to."""

    actions: list[Array] = field(default_factory=list)
    """Not copies, so a caller must not change one that it has given."""
    observations: int = 0
    rewards: float = 0.0

    @property
    def checksum(self) -> tuple[int, float]:
        return self.observations, self.rewards


class FlatEnv:
    def __init__(self, make: Callable[[], Env], seeds: np.random.Generator, options: StepOptions) -> None:
        self.env = env = make()
        self._seeds, self._max_length, self._info_keys = seeds, options.max_length, options.info_keys
        self._codec, self._write = ActionCodec(env.action_space), observation_writer(env.observation_space)
        self._masks = action_masks.MaskReader(env.action_space) if options.masked else None
        self._own_reward = OwnReward(env) if options.own_returns and may_shape_rewards(env) else None
        groups = env.unwrapped.team.groups if isinstance(env.unwrapped, JointEnv) else []
        self._episode_info = EpisodeInfo(
            {**(options.log_info or {}), **{group.return_metric: "sum" for group in groups}}
        )
        self._task_switch = env if isinstance(env, TaskSwitch) else None
        # A replay can begin only at a seed, so most environments get one for every episode.
        is_atari = type(env.unwrapped).__module__.startswith("ale_py")
        self._seed_interval = self._unseeded_steps = ATARI_SEED_INTERVAL if is_atari else 0
        self._length = 0
        self._log: StepLog | None = None
        self._needs_info = bool(self._masks or self._info_keys)
        is_vector = isinstance(space := env.observation_space, Box) and len(space.shape) == 1
        self._vector_shape = (
            space.shape if is_vector and options.dtype is np.float32 and not self._masks else None
        )
        self._mask_start = flatdim(env.observation_space)
        self.observation: Array = np.zeros(
            self._mask_start + (self._masks.size if self._masks else 0), options.dtype
        )
        """The current flat observation. It is written in place, so it may be a row of a larger array."""
        self.raw_observation: Any = None
        self.own_reward = 0.0
        """Of the last step."""
        self.info: dict[str, Any] = {}
        """Of the last step."""

    def _seed_is_due(self) -> bool:
        return self._unseeded_steps + self._length >= self._seed_interval

    def reset(self, seed: int | None = None) -> None:
        """By default with the next seed, where one is due. `UNSEEDED` goes on from the last episode."""
        if seed is None:
            seed = int(self._seeds.integers(2**31)) if self._seed_is_due() else UNSEEDED
        self._unseeded_steps = self._unseeded_steps + self._length if seed == UNSEEDED else 0
        self._seed = seed
        self._return, self._own_return, self._length = 0.0, 0.0, 0
        self._episode_info.clear()
        result: Any = self.env.reset(seed=None if seed == UNSEEDED else seed)
        if self._own_reward:
            self._own_reward.take(0.0)
        try:
            if not (isinstance(result, tuple | list) and len(result) == 2):
                raise StepError(f"{short_repr(result)}, where Gymnasium's returns an observation and info")
            self.raw_observation, info = result
            self._write(self.raw_observation, self.observation)
            if self._masks:
                self.observation[self._mask_start :] = self._masks.legal(lookup(info, action_masks.KEY))
        except StepError as error:
            raise StepError(f"A reset gave {error}.") from None

    def advance(self, action: Array) -> tuple[float, bool, bool]:
        """Takes a step. Returns the reward, and whether the episode has terminated or is truncated."""
        self._length += 1
        try:
            observation, reward, terminated, truncated, info = self.env.step(self._codec.decode(action))
        except ValueError as error:
            # It is a wrapper, such as the time limit, that first unpacks the result.
            if "(expected 5, got 4)" in str(error):
                raise self._step_error(OLD_STEP) from error
            raise
        if self._length == self._max_length:
            truncated = True
        # This runs at every step, so the common cases make no call.
        try:
            if type(reward) is not float or not -LARGEST_FLOAT32 <= reward <= LARGEST_FLOAT32:
                reward = checked_reward(reward)
            if type(observation) is np.ndarray and observation.shape == self._vector_shape:
                self.observation[...] = observation
            else:
                self._write(observation, self.observation)
            if info or self._needs_info:
                self._read_info(info, terminated, truncated)
        except StepError as error:
            raise self._step_error(error) from None
        self.raw_observation, self.info = observation, info
        self.own_reward = self._own_reward.take(reward) if self._own_reward else reward
        self._return += reward
        self._own_return += self.own_reward
        if log := self._log:
            log.actions.append(action)
            log.observations = crc32(self.observation, log.observations)  # type: ignore[arg-type]
            # Rewards in another order give another sum.
            log.rewards = 0.99999 * log.rewards + reward
        return reward, terminated, truncated

    def _read_info(self, info: Any, terminated: bool, truncated: bool) -> None:
        if self._masks:
            mask = None if terminated else lookup(info, action_masks.KEY)
            self.observation[self._mask_start :] = self._masks.legal(mask, terminated or truncated)
        if info:
            self._episode_info.add(info)
        if self._info_keys:
            self._asked_info = [_numbers(info, key) for key in self._info_keys]

    def step(self, action: Array) -> tuple[float, EpisodeEnd | None]:
        """Returns the reward. If the episode ended, the environment has been reset."""
        reward, terminated, truncated = self.advance(action)
        if not (terminated or truncated):
            return reward, None
        metrics = {"return": self._own_return, "length": self._length}
        metrics |= (
            {"shaped_return": self._return} if self._own_reward else {}
        ) | self._episode_info.metrics()
        episode_end = EpisodeEnd(
            self.observation.copy(), bool(terminated), bool(truncated), self._return, self._length, metrics
        )
        self.reset()
        return reward, episode_end

    def _step_error(self, gave: object) -> StepError:
        return StepError(f"Step {self._length:,} of an episode gave {gave}.")

    def random_action(self, rng: np.random.Generator) -> Array:
        """Uniform, and legal."""
        continuous = rng.uniform(-1, 1, self._codec.continuous)
        choices = [rng.choice(legal) for legal in self.legal_choices()]
        return np.array([*continuous, *choices], np.float32)

    def legal_choices(self) -> list[Array]:
        """For each discrete part of an action."""
        choices = self._codec.choices
        mask = self.observation[self._mask_start :] if self._masks else np.ones(sum(choices))
        return [np.flatnonzero(part) for part in np.split(mask, np.cumsum(choices))[:-1]]

    def asked_info(self) -> list[Array]:
        """The values of the `info_keys` at the last step."""
        return self._asked_info

    def set_task(self, index: int, held_out: bool) -> None:
        """Resets into that task, and stays with it."""
        if not self._task_switch:
            raise RLCoreError("set_tasks needs a task family, and this environment is none.")
        self._task_switch.pinned = index, held_out
        self.reset()

    def statistics(self) -> State:
        return wrapper_statistics.save(self.env)

    def load_statistics(self, statistics: State, frozen: bool) -> None:
        wrapper_statistics.load(self.env, statistics, frozen)

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()


def _numbers(info: Any, key: str) -> Array:
    if (value := lookup(info, key)) is None:
        raise StepError(f"no info[{key!r}], which the algorithm asks for")
    try:
        return np.array(value, np.float32)
    except (TypeError, ValueError):
        raise StepError(f"info[{key!r}] = {short_repr(value)}, where the algorithm needs numbers") from None
