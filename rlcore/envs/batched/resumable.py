"""A batched environment that can be saved as a whole, restored, and checked against what was saved.

Now and then it saves its plain state, and from there it logs actions and a checksum of each step. A restore
loads the older of the last two saves and replays the log. The checksums and the state must come out the same.
"""

import zlib
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import AsyncVectorEnv

from rlcore.core import global_rng, heartbeat
from rlcore.core.protocols import Array, State
from rlcore.envs.batched.stepping import BatchedEnv
from rlcore.envs.batched.traits import Batched
from rlcore.envs.env_state import EnvState, name_attributes
from rlcore.envs.flat_env import StepOptions
from rlcore.envs.spaces import ActionCodec
from rlcore.envs.vector.protocol import StepResult

# Steps between saves: as many as hold so many numbers of actions, within these bounds.
LOGGED_NUMBERS, MIN_SAVE_INTERVAL, MAX_SAVE_INTERVAL = 2**16, 16, 500


class _Segment(NamedTuple):
    start: State
    actions: list[Array]
    """NaN stands for a reset of all."""
    checksums: list[int]


class ResumableBatchedEnv(BatchedEnv):
    def __init__(self, env: Batched, seeds: np.random.Generator, options: StepOptions) -> None:
        super().__init__(env, seeds, options)
        self._action_shape = env.num_envs, ActionCodec(env.single_action_space).size
        interval = LOGGED_NUMBERS // (env.num_envs * self._action_shape[1])
        self.save_interval = min(max(interval, MIN_SAVE_INTERVAL), MAX_SAVE_INTERVAL)
        self._segments: deque[_Segment] = deque(maxlen=2)
        self._out_of_reach: list[str] = []
        """After a reset: the paths of what can be neither saved nor checked."""
        if isinstance(env.unwrapped, AsyncVectorEnv):
            self._out_of_reach = ["AsyncVectorEnv.processes"]
        else:
            self._state = EnvState(env)

    def reset(self, indices: Sequence[int] = ()) -> None:
        is_first = not self._seeded
        super().reset()
        if not is_first:
            self._log(np.full(self._action_shape, np.nan, np.float32), np.zeros(0))
        elif not self._out_of_reach:
            self._out_of_reach = list(self._state.unreadable(self._state.capture()))
            self._segments = deque([] if self._out_of_reach else [self._new_segment()], maxlen=2)

    def step(self, action: Array, active: Array | None = None) -> StepResult:
        reward, ends = super().step(action, active)
        self._log(action, reward)
        return reward, ends

    def set_attribute(self, name: str, value: Any) -> None:
        """At once. A new segment begins here, so that a replay sets it at the same step."""
        super().set_attribute(name, value)
        if self._segments:
            earlier = {} if self._segments[-1].actions else self._segments.pop().start.get("attributes", {})
            self._segments.append(self._new_segment())
            self._segments[-1].start["attributes"] = earlier | {name: deepcopy(value)}

    def _log(self, action: Array, reward: Sequence[float] | Array) -> None:
        if self._segments:
            _, actions, checksums = self._segments[-1]
            actions.append(action.copy())
            checksums.append(self._checksum(reward))
            if len(actions) >= self.save_interval:
                self._segments.append(self._new_segment())

    def _checksum(self, reward: Sequence[float] | Array) -> int:
        return zlib.crc32(np.asarray(reward).data, zlib.crc32(self.observation.data))

    def _new_segment(self) -> _Segment:
        return _Segment({"state": self._state.save(), "resetting": self.resetting}, [], [])

    def state_dicts(self) -> list[State]:
        (saved,) = super().state_dicts()
        if self._segments:
            saved |= {
                "segments": [
                    (start, np.reshape(actions, (-1, *self._action_shape)), np.array(checksums, np.int64))
                    for start, actions, checksums in self._segments
                ],
                "end": self._state.save(),
                "resetting": self.resetting,
                "observation": self.observation.copy(),
                "totals": self._totals.copy(),
                "info": self._episode_info.totals.copy(),
            }
        return [saved]

    def _restore_episodes(self, saved: State) -> str:
        if self._out_of_reach or "end" not in saved:
            return f"{name_attributes(self._out_of_reach or ['its state'])} cannot be saved or checked"
        segments = [
            _Segment(start, list(actions), sums.tolist()) for start, actions, sums in saved["segments"]
        ]
        checksums, drew_from_globals = self._replay(segments)
        capture = self._state.capture()
        differing = self._state.differences(saved["end"], capture)
        if unreadable := self._state.unreadable(capture):
            return f"{name_attributes(unreadable)} cannot be saved or checked"
        if differing or checksums != [checksum for segment in segments for checksum in segment.checksums]:
            # An algorithm may have drawn from the same generator in between. Then no replay can match, and
            # none is needed if all the state is plain, and two replays show that nothing else affects it.
            excused = (
                drew_from_globals and not capture.has_simulator and self._replay(segments)[0] == checksums
            )
            if not (excused and self._state.capture().tree == capture.tree):
                return f"{name_attributes(differing or ['its last steps'])} did not come back as saved"
        self._state.load(saved["end"])
        if differing := self._state.differences(saved["end"], self._state.capture()):
            return f"{name_attributes(differing)} did not come back as saved"
        self._segments, self.resetting = deque(segments, maxlen=2), saved["resetting"]
        self.observation[...], self._totals[...] = saved["observation"], saved["totals"]
        self._episode_info.totals[...] = saved["info"]
        return ""

    def _replay(self, segments: list[_Segment]) -> tuple[list[int], bool]:
        """The checksums of the logged steps, and whether those drew from a global generator."""
        self._state.load(segments[0].start["state"])
        self.resetting, before = segments[0].start["resetting"], global_rng.checksum()
        checksums: list[int] = []
        # Once a replay has strayed, the environment may refuse a logged action.
        with suppress(Exception):
            for segment in segments:
                for name, value in segment.start.get("attributes", {}).items():
                    super().set_attribute(name, value)
                checksums += map(self._repeat, segment.actions)
        return checksums, global_rng.checksum() != before

    def _repeat(self, action: Array) -> int:
        heartbeat.beat()
        if np.isnan(action).all():
            super().reset()
            return self._checksum(np.zeros(0))
        return self._checksum(super().step(action)[0])
