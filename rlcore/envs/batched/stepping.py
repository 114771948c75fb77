"""A batched environment as the sampler steps it, in any of Gymnasium's three autoreset modes."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium.spaces import flatdim
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

from rlcore.core.errors import RLCoreError, StepError
from rlcore.core.fields import short_repr
from rlcore.core.protocols import Array, State
from rlcore.envs import wrapper_statistics
from rlcore.envs.batched import traits
from rlcore.envs.batched.info import BatchedEpisodeInfo, numbers
from rlcore.envs.batched.masks import BatchedMaskReader
from rlcore.envs.batched.spaces import BatchDecoder, batch_writer
from rlcore.envs.batched.tensors import to_numpy
from rlcore.envs.flat_env import EpisodeEnd, StepOptions
from rlcore.envs.layers import may_shape_rewards, owner_of
from rlcore.envs.observations import observation_writer
from rlcore.envs.resumable import Restored
from rlcore.envs.rewards import LARGEST_FLOAT32, OwnReward
from rlcore.envs.vector.protocol import StepResult

# Environments add their index to it, and some take only 32 bits with a sign.
MAX_SEED = 2**30
ALL = slice(None)


class BatchedEnv:
    """A `VecEnv`. Nothing here loops over the environments, but only over the episodes that end."""

    batched = True

    def __init__(self, env: traits.Batched, seeds: np.random.Generator, options: StepOptions) -> None:
        self.env, self._seeds, self._options = env, seeds, options
        self._mode, self._seeded = traits.autoreset_mode(env), False
        n_envs, space = env.num_envs, env.single_observation_space
        self._write, self._write_one = batch_writer(space, n_envs), observation_writer(space)
        self._decode = BatchDecoder(env.single_action_space).decode
        self._masks = BatchedMaskReader(env.single_action_space) if options.masked else None
        self._mask_start = flatdim(space)
        shaped = options.own_returns and may_shape_rewards(env)
        self._own_reward = OwnReward(env, self._as_rewards) if shaped else None
        self._episode_info = BatchedEpisodeInfo(n_envs, options.log_info or {})
        self._totals = np.zeros((3, n_envs))
        """Of each episode so far: the return as the wrappers give it, the own return, and the length."""
        self._indices, self._nobody = np.arange(n_envs), np.zeros(n_envs, bool)
        size = self._mask_start + (self._masks.size if self._masks else 0)
        self.observation: Array = np.zeros((n_envs, size), options.dtype)
        self.resetting: list[int] = []
        self._info_shapes: dict[str, tuple[int, ...]] = {}

    def reset(self, indices: Sequence[int] = ()) -> None:
        """Resets all. Only the first reset has a seed, as one may take as long as making them anew."""
        seed, self._seeded = None if self._seeded else int(self._seeds.integers(MAX_SEED)), True
        self._reset(self._indices, seed=seed)
        self._totals[...], self._episode_info.totals[...], self.resetting = 0, 0, []

    def _reset(self, rows: Array, **arguments: Any) -> None:
        observation, info = self.env.reset(**arguments)
        if self._own_reward:
            self._own_reward.take(0.0)
        flat = self.observation[rows]
        try:
            self._write(observation, rows, flat)
            if self._masks:
                flat[:, self._mask_start :] = self._masks.legal(info, rows, self._nobody)
        except StepError as error:
            raise StepError(f"A reset gave {error}.") from None
        self.observation[rows] = flat

    def step(self, action: Array, active: Array | None = None) -> StepResult:
        try:
            reward, terminated, truncated, final = self._advance(action)
        except StepError as error:
            raise StepError(f"A step gave {error}.") from None
        ended, ends = terminated | truncated, {}
        counted = ended
        if active is not None:
            # It cannot be reset alone, so the sampler leaves it out until all are.
            truncated = truncated | (self._totals[2] == self._options.max_length)
            counted = (terminated | truncated) & active
        if len(rows := counted.nonzero()[0]):
            ends = self._episode_ends(rows, terminated, truncated, final)
        self.resetting = []
        if len(rows := ended.nonzero()[0]):
            self._totals[:, rows], self._episode_info.totals[:, :, rows] = 0, 0
            if self._mode == AutoresetMode.NEXT_STEP:
                self.resetting = rows.tolist()
            elif self._mode == AutoresetMode.DISABLED:
                self._reset(rows, options={"reset_mask": ended})
        return reward, ends

    def _advance(self, action: Array) -> tuple[Array, Array, Array, Array]:
        """The rewards, the two flags, and the observations that the step led to, before any reset."""
        result: Any = self.env.step(self._decode(action))
        if len(result) != 5:
            raise StepError(f"{len(result)} values, where Gymnasium's step returns five")
        observation, given, terminated, truncated, info = result
        terminated, truncated = self._flags(terminated, "terminated"), self._flags(truncated, "truncated")
        if (reward := self._as_rewards(given)) is None:
            raise StepError(f"the rewards {short_repr(given)}, where one for each environment is needed")
        own = self._own_reward.take(reward) if self._own_reward else reward
        stepped = ~self._nobody
        if self.resetting:
            stepped[self.resetting] = False
            reward, own = np.where(stepped, reward, 0.0), np.where(stepped, own, 0.0)
            terminated, truncated = terminated & stepped, truncated & stepped
        if not (fits := np.abs(reward) <= LARGEST_FLOAT32).all():
            raise StepError(f"the reward {reward[~fits][0]:g}, where one finite number is needed")
        self._totals += (reward, own, stepped)

        self._write(observation, ALL, self.observation)
        ended = terminated | truncated
        reset_already = self._mode == AutoresetMode.SAME_STEP and ended.any()
        if self._masks:
            over = self._nobody if reset_already else ended
            self.observation[:, self._mask_start :] = self._masks.legal(info, self._indices, over)
        if info or self._options.info_keys:
            has_final = reset_already and isinstance(info.get("final_info"), Mapping)
            self._read_info([(info, ~ended), (info["final_info"], ended)] if has_final else [(info, stepped)])
        final = self._final_observations(info, ended, terminated) if reset_already else self.observation
        return reward, terminated, truncated, final

    def _as_rewards(self, given: Any) -> Array | None:
        try:
            rewards = given if type(given) is np.ndarray else to_numpy(given)
            return np.array(rewards, np.float64).reshape(self._indices.shape)
        except (TypeError, ValueError):
            return None

    def _flags(self, given: Any, name: str) -> Array:
        if np.size(given) != len(self._indices):
            raise StepError(f"{name} = {short_repr(given)}, where a flag for each environment is needed")
        return np.array(given, bool).ravel()

    def _read_info(self, sources: list[tuple[Mapping[str, Any], Array]]) -> None:
        """Each source is an `info`, and flags for the environments whose step it describes."""
        for info, rows in sources:
            self._episode_info.add(info, rows)
        self._asked_info = []
        for key in self._options.info_keys:
            found = [one for info, rows in sources if (one := numbers(info, key, rows)) and len(one[1])]
            if sum(len(values) for _, values in found) < sum(rows.sum() for _, rows in sources):
                raise StepError(f"no info[{key!r}], which the algorithm asks for")
            # In a step that only resets, there is nothing to tell the shape by but the step before.
            shape = found[0][1].shape[1:] if found else self._info_shapes[key]
            self._info_shapes[key], table = shape, np.zeros((len(self._indices), *shape), np.float32)
            for rows, values in found:
                table[rows] = values
            self._asked_info.append(table)

    def _final_observations(self, info: Mapping[str, Any], ended: Array, terminated: Array) -> Array:
        """With same-step autoreset, they are in `info`. That of a terminated episode is never used."""
        final, rows = self.observation.copy(), ended.nonzero()[0]
        given = info.get("final_obs", info.get("final_observation"))
        if given is None:
            if not terminated[rows].all():
                raise StepError('no info["final_obs"] for a truncated episode, as same-step autoreset must')
            return final
        flat = final[rows]
        if isinstance(given, np.ndarray) and given.dtype.hasobject:
            for row, one in zip(flat, given[rows], strict=True):
                self._write_one(to_numpy(one), row)
        else:
            self._write(given, rows, flat)
        if self._masks:
            flat[:, self._mask_start :] = self._masks.legal(info.get("final_info", {}), rows, ended)
        final[rows] = flat
        return final

    def _episode_ends(
        self, rows: Array, terminated: Array, truncated: Array, final: Array
    ) -> dict[int, EpisodeEnd]:
        ends = {}
        columns = rows, terminated[rows], truncated[rows], *self._totals[:, rows]
        for observation, from_info, index, is_terminal, is_truncated, shaped, own, length in zip(
            final[rows],
            self._episode_info.metrics(rows),
            *(column.tolist() for column in columns),
            strict=True,
        ):
            metrics = {"return": own, "length": int(length)}
            metrics |= ({"shaped_return": shaped} if self._own_reward else {}) | from_info
            ends[index] = EpisodeEnd(observation, is_terminal, is_truncated, shaped, int(length), metrics)
        return ends

    def asked_info(self) -> list[Array]:
        return self._asked_info

    def set_tasks(self, tasks: Sequence[int], held_out: bool) -> None:
        raise RLCoreError("set_tasks needs a task family, and a batched environment is none.")

    def set_attribute(self, name: str, value: Any) -> None:
        if isinstance(inner := self.env.unwrapped, SyncVectorEnv | AsyncVectorEnv) and all(
            inner.call("has_wrapper_attr", name)
        ):
            inner.set_attr(name, [deepcopy(value) for _ in self._indices])
        else:
            setattr(owner_of(self.env, name), name, deepcopy(value))

    def statistics(self) -> State:
        return wrapper_statistics.save(self.env)

    def load_statistics(self, statistics: State, frozen: bool) -> None:
        wrapper_statistics.load(self.env, statistics, frozen)

    def render(self) -> Any:
        frames: Any = self.env.render()
        return to_numpy(frames[0])

    def state_dicts(self) -> list[State]:
        return [{"seeds": self._seeds.bit_generator.state, "info_shapes": self._info_shapes}]

    def restore(self, saved: list[State]) -> list[Restored]:
        """Call it after a first reset."""
        (state,) = saved
        self._seeds.bit_generator.state, self._info_shapes = state["seeds"], dict(state["info_shapes"])
        if reason := self._restore_episodes(state):
            self._seeded = False
            self.reset()
        restored = Restored([f"{reason}, so all episodes began afresh"] if reason else [], not reason)
        return [restored] * len(self._indices)

    def _restore_episodes(self, saved: State) -> str:
        """Returns what went wrong, if anything."""
        return "their state was not saved"

    def close(self) -> None:
        self.env.close()
