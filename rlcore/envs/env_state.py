"""The state of an environment and its wrappers: saved, loaded, and compared with what was saved."""

import copy
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from rlcore.core import global_rng
from rlcore.core.own_modules import is_own
from rlcore.core.protocols import State
from rlcore.envs.layers import AnyEnv, named_layers
from rlcore.envs.plain_state import members, nodes
from rlcore.envs.plain_state.capture import Capture
from rlcore.envs.plain_state.patch import patch

NAMED_AT_MOST = 4
RECENT_SECONDS = 600
_IMPORTED_AT = time.monotonic()


def saves_itself(layer: object) -> bool:
    return hasattr(layer, "state_dict") and hasattr(layer, "load_state_dict")


class EnvState:
    """Make it before the first reset. It saves only what has changed since."""

    def __init__(self, env: AnyEnv) -> None:
        self._layers = named_layers(env)
        self._initial, self._initial_globals = self.capture().tree, global_rng.checksum()
        self._self_saving = {name: layer for name, layer in self._layers.items() if saves_itself(layer)}
        self.size = 0
        """Of the last save, in nodes."""

    def capture(self) -> Capture:
        return Capture(self._layers)

    def save(self) -> State:
        capture = self.capture()
        self.size = capture.size
        return {
            "plain": nodes.pack(nodes.changes(capture.tree, self._initial)),
            "own": {name: copy.deepcopy(layer.state_dict()) for name, layer in self._self_saving.items()},
            "global_rng": global_rng.state_dict() if global_rng.checksum() != self._initial_globals else None,
        }

    def load(self, saved: State) -> None:
        for name in self._self_saving.keys() & saved["own"].keys():
            self._self_saving[name].load_state_dict(copy.deepcopy(saved["own"][name]))
        patch(self.capture(), nodes.with_initial(nodes.unpack(saved["plain"]), self._initial))
        if saved["global_rng"]:
            global_rng.load_state_dict(saved["global_rng"])

    def differences(self, saved: State, now: Capture) -> list[str]:
        """The paths of the attributes that are not as they were saved."""
        return [
            path
            for path, node in nodes.differences(nodes.unpack(saved["plain"]), now.tree)
            if not (self._vouched_for(path) and nodes.kind(node) in (nodes.UNCHANGED, nodes.DIGEST))
            and not _is_clock_reading(now.tree, path)
        ]

    def unreadable(self, now: Capture) -> dict[str, Any]:
        """The objects whose state can be neither saved nor compared, by their paths."""
        return {path: thing for path, thing in now.opaque.items() if not self._vouched_for(path)}

    def _vouched_for(self, path: str) -> bool:
        """A layer's own `state_dict` is trusted with all that is not plain."""
        return path.partition(".")[0] in self._self_saving


def _is_clock_reading(tree: nodes.Tree, path: str) -> bool:
    """Such as the time at which an episode began. If rewards depended on it, the replay would show that."""
    *parents, name = path.split(".")
    for parent in parents:
        tree = nodes.members(tree.get(parent))
    value = tree.get(name)
    if type(value) is not float or value % 1 == 0:
        return False
    # These two count from the boot, soon after which any small number would pass for a recent reading.
    clocks, window = (time.monotonic(), time.perf_counter()), time.monotonic() - _IMPORTED_AT
    return 0 <= time.time() - value < RECENT_SECONDS or any(
        0 <= now - value < min(window, RECENT_SECONDS) for now in clocks
    )


def is_shared(path: str, capture: Capture) -> bool:
    return any(path.startswith(f"{owner}.") for owner in capture.shared)


@contextmanager
def keeping_shared_state(env: AnyEnv) -> Iterator[None]:
    """Afterwards the state in its own classes and modules is as before, so other instances notice nothing."""
    classes = {
        name: type(layer) for name, layer in named_layers(env).items() if is_own(type(layer).__module__)
    }
    before = Capture(classes).tree
    try:
        yield
    finally:
        patch(Capture(classes), before)


def name_attributes(paths: Iterable[str]) -> str:
    """Such as `Maze.level and Maze.rng`. Of an attribute with many parts, it names the first."""
    named: dict[tuple[str, ...], str] = {}
    for path in paths:
        readable = path.replace(f".{members.CLASS}", "")
        named.setdefault(tuple(readable.partition("[")[0].split(".")[:2]), readable[:100])
    *others, last = list(named.values())[:NAMED_AT_MOST]
    return f"{', '.join(others)} and {last}" if others else last
