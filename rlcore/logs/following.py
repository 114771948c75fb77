"""Turns a running script's logs into points as they grow. Each is given once, and never taken back."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from rlcore.core.fields import MAX_SERIES
from rlcore.logs import evaluation_files, labels, monitor_files, progress_files, returns, spreadsheets
from rlcore.logs.event_files import EventReader
from rlcore.logs.files import LogFile, kind
from rlcore.logs.parsed import Curve, Log, UnreadableLog

# Of two kinds with the same metric, the first has more digits, or more of the episodes.
KINDS = ("monitor", "progress", "events", "evaluations")
_ALL_MONITORS = PurePosixPath("monitor.csv")
_READERS = {
    "monitor": monitor_files.read,
    "progress": progress_files.read,
    "evaluations": evaluation_files.read,
}


@dataclass
class _Followed:
    version: object = None
    has_changed: bool = False
    header: bytes = b""
    events: EventReader = field(default_factory=EventReader)
    taken: dict[str, Curve] = field(default_factory=dict)
    """The last point of each curve that has been given. Its position is their number."""


class LogFollower:
    def __init__(self, step: int, present: Iterable[tuple[LogFile, object]]) -> None:
        """`step` is where the script resumes. What the `present` files hold already is not its own."""
        self.step = self._first_step = self._monitor_step = step
        self.labels: dict[str, Any] = {}
        self._followed: dict[PurePosixPath, _Followed] = {}
        self._owners: dict[str, PurePosixPath] = {}
        self._last_steps: dict[str, float] = {}
        self._said: set[object] = set()
        self._notes: list[str] = []
        for file, version in present:
            if file.kind == "events":
                # No writer appends to an older file.
                self._followed[file.path] = _Followed(version)
            elif file.kind in KINDS:
                self._fresh(file, version, ended=True)
        self.labels, self._notes, self._said = {}, [], set()

    def take_notes(self) -> list[str]:
        notes, self._notes = self._notes, []
        return notes

    def poll(self, files: Iterable[tuple[LogFile, object]], ended: bool) -> Iterator[tuple[str, Curve]]:
        """The new points. A file is read only if its version has changed, and once more at the end."""
        logs = sorted(
            (pair for pair in files if pair[0].kind in KINDS), key=lambda pair: KINDS.index(str(pair[0].kind))
        )
        fresh = [(file, self._fresh(file, version, ended)) for file, version in logs if self._is_wanted(file)]
        monitors = [curves for file, curves in fresh if file.kind == "monitor"]
        if episodes := monitor_files.interleaved(monitors, self._monitor_step):
            self._monitor_step = int(episodes[monitor_files.LENGTH].steps[-1])
        others = [(file.path, curves) for file, curves in fresh if file.kind != "monitor"]
        for path, curves in [(_ALL_MONITORS, episodes), *others]:
            for name, curve in curves.items():
                if (accepted := self._accepted(path, name, curve)).size:
                    self.step = max(self.step, int(accepted.steps.max()))
                    yield name, accepted

    def _note(self, topic: object, text: str) -> None:
        if topic not in self._said and len(self._said) < 100:
            self._said.add(topic)
            self._notes.append(text)

    def _is_wanted(self, file: LogFile) -> bool:
        if file.is_evaluation_monitor:
            self._note(file.path, f"{file.path} gives no curve: evaluation episodes have no training step.")
        return not file.is_evaluation_monitor

    def _fresh(self, file: LogFile, version: object, ended: bool) -> dict[str, Curve]:
        followed = self._followed.setdefault(file.path, _Followed())
        if not file.size or (followed.version == version and not (ended and followed.has_changed)):
            return {}
        followed.has_changed = True
        try:
            if not (log := self._read(file, followed, ended)):
                return {}
        except (UnreadableLog, OSError) as error:
            followed.version = version
            if ended:
                self._note(file.path, f"{file.path} gives no more points. {error}")
            return {}
        followed.version = version
        found = labels.labels_of(file.path.parent, log.config)._asdict()
        self.labels = {
            name: found[name] for name in ("algorithm", "env", "steps") if found[name]
        } | self.labels
        if log.step_unit != "steps":
            self._note(
                file.path, f"{file.path} does not count environment steps, so its steps are {log.step_unit}."
            )
        return _after_taken(followed, returns.under_our_names(log.curves, ended) | log.curves)

    def _read(self, file: LogFile, followed: _Followed, ended: bool) -> Log | None:
        if file.kind == "events":
            return followed.events.read(file)
        if file.kind == "evaluations" or ended or file.size > spreadsheets.MAX_BYTES:
            return _READERS[str(file.kind)](file)
        with file.open() as content:
            lines = content.read(file.size).rpartition(b"\n")[0] + b"\n"
        header, followed.header = followed.header, lines.partition(b"\n")[0]
        # Stable-Baselines3 rewrites the file in place when a column is added, and may not be done.
        if header not in (b"", followed.header):
            return None
        return _READERS[str(file.kind)](LogFile(file.path, len(lines), lambda: BytesIO(lines)))

    def _accepted(self, path: PurePosixPath, name: str, curve: Curve) -> Curve:
        """A metric comes from one kind of file, and from a further file only beyond its last step."""
        if name not in self._owners and len(self._owners) >= MAX_SERIES - 10:
            self._note("metrics", f"{name} and further metrics are left out: a run may have {MAX_SERIES:,}.")
            return curve.at(slice(0))
        owner = self._owners.setdefault(name, path)
        if kind(owner.name) != kind(path.name):
            return curve.at(slice(0))
        floor = self._first_step or -1
        if owner != path:
            floor = max(floor, int(self._last_steps.get(name, -1)))
        accepted, is_return = curve.at(curve.steps > floor), name in returns.DECISIVE_NAMES
        if accepted.size < curve.size and (is_return or owner != path):
            self._note(
                ("earlier", path),
                f"{path} logs step {curve.steps.min():,.0f}, and the run had come to step {floor:,}. Its "
                "points up to there are left out. If it counts its steps anew, the later ones are too low.",
            )
        if accepted.size:
            steps = np.append(self._last_steps.get(name, 0), accepted.steps)
            if is_return and (steps[1:] < steps[:-1] / 2).any():
                self._note(
                    ("again", path),
                    f"The steps of {path} start over, so its curves mix trainings. Import it instead.",
                )
            self._owners[name], self._last_steps[name] = path, steps[-1]
        return accepted


def _after_taken(followed: _Followed, curves: dict[str, Curve]) -> dict[str, Curve]:
    """The points that have not been given. All of them, if the file has been written anew."""
    counts = {name: int(last.positions[0]) for name, last in followed.taken.items()}
    for name, last in followed.taken.items():
        now = curves[name].at(slice(counts[name] - 1, counts[name])) if name in curves else None
        if not (now and np.array_equal(now[:3], last[:3], equal_nan=True)):
            counts = {}
            break
    followed.taken = {
        name: curve.at(np.array([-1]))._replace(positions=np.array([curve.size]))
        for name, curve in curves.items()
    }
    return {
        name: rest
        for name, curve in curves.items()
        if (rest := curve.at(slice(counts.get(name, 0), None))).size
    }
