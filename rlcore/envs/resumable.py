"""An environment that can be saved in the middle of an episode, restored, and checked against what was saved.

Now and then, before a reset, it saves its plain state. From there it logs each episode's seed and actions,
and a checksum of all observations and rewards. To restore it, that state is loaded and the episodes are
replayed, which also brings back what cannot be saved, such as a physics engine's caches. The checksum and
the plain state must then be what they were.
"""

import zlib
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from rlcore.core import global_rng, heartbeat
from rlcore.core.protocols import Array, State
from rlcore.envs.env_state import EnvState, is_shared, name_attributes, saves_itself
from rlcore.envs.flat_env import FlatEnv, StepLog, StepOptions
from rlcore.envs.layers import Env, layers, owner_of
from rlcore.envs.plain_state import nodes
from rlcore.envs.plain_state.capture import Capture

# Saving the plain state takes about half a millisecond, and more for each node. A longer interval between
# saves makes a longer replay.
MIN_SAVE_INTERVAL, STEPS_PER_NODE, MAX_SAVE_INTERVAL = 1500, 10, 20_000
PROBE_STEPS = 200
FRESH_EPISODE = "the environment did not repeat its episode, so a fresh one began"


class Restored(NamedTuple):
    reasons: list[str]
    """Why the environment may not go on as it would have. Empty if it was verified."""
    mid_episode: bool
    """False if it had to be reset."""


class _Replay(NamedTuple):
    checksum: tuple[int, float]
    capture: Capture
    drew_from_globals: bool
    outlasted_reset: list[str]
    """The paths of unreadable objects that are older than the last episode."""


class ResumableEnv(FlatEnv):
    def __init__(self, make: Callable[[], Env], seeds: np.random.Generator, options: StepOptions) -> None:
        super().__init__(make, seeds, options)
        self.state = EnvState(self.env)
        *_, innermost = layers(self.env)
        self._needs_replay = not saves_itself(innermost)
        self._start: State | None = None
        self._episodes: list[tuple[int, Any, int]] = []
        """Since `_start`: each one's seed, its pinned task, and the index of its first action."""
        self._log = StepLog() if self._needs_replay else None
        self._save_interval = 0
        self._attributes: dict[str, Any] = {}
        """To set at the next reset."""

    def set_attribute(self, name: str, value: Any) -> None:
        """It waits for a reset, as a replay could not repeat a change within an episode."""
        owner_of(self.env, name)
        self._attributes[name] = deepcopy(value)

    @property
    def _logged_steps(self) -> int:
        return len(self._log.actions) if self._log else 0

    def reset(self, seed: int | None = None) -> None:
        while self._attributes:
            name, value = self._attributes.popitem()
            setattr(owner_of(self.env, name), name, value)
            self._save_interval, self._unseeded_steps = 0, self._seed_interval
        is_seeded = seed is not None or self._seed_is_due()
        if self._needs_replay and is_seeded and self._logged_steps >= self._save_interval:
            is_first, self._start = self._start is None, self.state.save()
            self._episodes, self._log = [], StepLog()
            # A reset that draws from a global generator can be replayed only from just before it. The second
            # save shows whether the first reset did.
            interval = min(MIN_SAVE_INTERVAL + STEPS_PER_NODE * self.state.size, MAX_SAVE_INTERVAL)
            at_every_seed = is_first or self._start["global_rng"] or self._seed_interval
            self._save_interval = 0 if at_every_seed else interval
        self._logged_reset(seed)

    def _logged_reset(self, seed: int | None) -> None:
        super().reset(seed)
        if self._log:
            self._episodes.append((self._seed, self._pinned_task, self._logged_steps))
            self._log.observations = zlib.crc32(self.observation.data, self._log.observations)

    @property
    def _pinned_task(self) -> tuple[int, bool] | None:
        return self._task_switch.pinned if self._task_switch else None

    def _pin_task(self, task: tuple[int, bool] | None) -> None:
        if self._task_switch:
            self._task_switch.pinned = task

    def state_dict(self) -> State:
        log = self._log or StepLog()
        return {
            "seeds": self._seeds.bit_generator.state,
            "seed": self._seed,
            "task": self._pinned_task,
            "observation": self.observation.copy(),
            "return": self._return,
            "own_return": self._own_return,
            "length": self._length,
            "unseeded_steps": self._unseeded_steps,
            "success": self._episode_info.success,
            "info": dict(self._episode_info.totals),
            "start": self._start,
            "episodes": list(self._episodes),
            "actions": np.array(log.actions, np.float32).reshape(-1, self._codec.size),
            "checksum": log.checksum,
            "save_interval": self._save_interval,
            "attributes": dict(self._attributes),
            "end": self.state.save(),
        }

    def restore(self, saved: State) -> Restored:
        """Call it after a first reset."""
        self._seeds.bit_generator.state = saved["seeds"]
        if "end" not in saved:
            return self._restore_unverified(saved)
        if self._needs_replay:
            repeated, differing, unreadable = self._replay_and_compare(saved)
        else:
            self._pin_task(saved["task"])
            self.reset(saved["seed"])
            repeated, differing, unreadable = True, [], list(self.state.unreadable(self.state.capture()))
        self.state.load(saved["end"])
        differing += self.state.differences(saved["end"], self.state.capture())
        self._load_episode(saved)
        self._start, self._episodes = saved["start"], saved["episodes"]
        if self._log:
            self._log = StepLog(list(saved["actions"]), *saved["checksum"])
        self._save_interval, self._attributes = saved["save_interval"], saved.get("attributes", {})
        reasons = [f"{name_attributes(differing)} did not come back as saved"] if differing else []
        reasons += [f"{name_attributes(unreadable)} cannot be saved or checked"] if unreadable else []
        return Restored(reasons, True) if repeated else self._give_up(reasons)

    def _replay_and_compare(self, saved: State) -> tuple[bool, list[str], list[str]]:
        """Whether the episode can go on, the attributes that differ, and those that cannot be read."""
        replay = self._replay(saved)
        differing = self.state.differences(saved["end"], replay.capture)
        private = [path for path in differing if not is_shared(path, replay.capture)]
        if replay.checksum == saved["checksum"] and not private:
            return True, [], replay.outlasted_reset
        # Other environments may have drawn from the same generator in between. Then no replay can match, and
        # none is needed if all the state is plain, and two replays show that nothing else affects it.
        is_plain = not (replay.capture.has_simulator or replay.capture.opaque)
        if is_plain and (replay.drew_from_globals or private != differing):
            again = self._replay(saved)
            if (again.checksum, again.capture.tree) == (replay.checksum, replay.capture.tree):
                return True, [], []
        return replay.checksum == saved["checksum"], private, replay.outlasted_reset

    def _replay(self, saved: State) -> _Replay:
        first_globals = global_rng.state_dict()
        self.state.load(saved["start"])
        before = global_rng.checksum()
        self._episodes, self._log = [], (log := StepLog())
        stops = [first for _, _, first in saved["episodes"][1:]]
        for (seed, task, first), stop in zip(saved["episodes"], [*stops, None], strict=True):
            older = self.state.unreadable(self.state.capture()) if stop is None else {}
            self._pin_task(task)
            self._logged_reset(seed)
            self._repeat(saved["actions"][first:stop])
        capture, drew = self.state.capture(), global_rng.checksum() != before
        global_rng.load_state_dict(first_globals)
        old = set(map(id, older.values()))
        outlasted = [path for path, thing in self.state.unreadable(capture).items() if id(thing) in old]
        return _Replay(log.checksum, capture, drew, outlasted)

    def _repeat(self, actions: Array) -> bool:
        """Returns whether the episode goes on."""
        # Once a replay has strayed, the environment may refuse a logged action.
        with suppress(Exception):
            for action in actions:
                heartbeat.beat()
                if any(self.advance(action)[1:]):
                    return False
            return True
        return False

    def _load_episode(self, saved: State) -> None:
        self.observation[...] = saved["observation"]
        self._seed, self._return, self._length = saved["seed"], saved["return"], saved["length"]
        self._own_return = saved["own_return" if "own_return" in saved else "return"]
        if "info" in saved:
            self._unseeded_steps = saved["unseeded_steps"]
            self._episode_info.success, self._episode_info.totals = saved["success"], saved["info"]

    def _give_up(self, reasons: list[str]) -> Restored:
        self._save_interval, self._unseeded_steps = 0, self._seed_interval
        self.reset()
        return Restored([FRESH_EPISODE, *reasons], False)

    def _restore_unverified(self, saved: State) -> Restored:
        """From a snapshot of release 0.2.0. It has no plain state, so any that outlasts a reset is lost."""
        self._pin_task(saved.get("task"))
        if saved["layers"] is not None:
            self.reset(saved["seed"])
            return Restored([], True) if self._load_layers(saved) else self._give_up([])
        first_globals = global_rng.checksum()
        self._save_interval = 0
        self.reset(saved["seed"])
        self._repeat(saved["actions"])
        once = self.state.capture()
        # A second replay shows what the first left behind.
        self._save_interval = 0
        self.reset(saved["seed"] + 1)
        self._repeat(np.zeros((PROBE_STEPS, self._codec.size), np.float32))
        self._save_interval = 0
        self.reset(saved["seed"])
        goes_on = self._repeat(saved["actions"])
        lost = self.state.differences({"plain": nodes.pack(once.tree)}, twice := self.state.capture())
        lost += [path for path, thing in twice.opaque.items() if once.opaque.get(path) is thing]
        lost += ["the global random generators"] * (global_rng.checksum() != first_globals)
        reasons = [f"the snapshot is too old to hold {name_attributes(lost)}"] if lost else []
        same = np.array_equal(self.observation, saved["observation"]) and self._return == saved["return"]
        return Restored(reasons, True) if goes_on and same else self._give_up(reasons)

    def _load_layers(self, saved: State) -> bool:
        stack = [
            layer for layer in layers(self.env) if type(layer) not in (OrderEnforcing, PassiveEnvChecker)
        ]
        if len(stack) != len(saved["layers"]):
            return False
        for layer, state in zip(stack, saved["layers"], strict=True):
            if type(layer) is TimeLimit:
                layer._elapsed_steps = state
            elif layer is self._task_switch:
                self._episode_info.success = state["success"]
            elif saves_itself(layer):
                layer.load_state_dict(state)
            else:
                return False
        self._load_episode(saved)
        return True
