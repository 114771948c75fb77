"""The files from which a script resumes: when they are whole, and their copy as a snapshot."""

import hashlib
import json
import math
import time
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

import psutil

from rlcore.logs import files
from rlcore.spec.experiment import Snapshots
from worker.trainer.working_folder import Version

# A script may write several files one after another.
QUIET_SECONDS = 0.5


class Packed(NamedTuple):
    path: Path
    step: int
    sha256: str


class Checkpoint:
    def __init__(self, folder: Path, patterns: Sequence[str]) -> None:
        """With no `patterns` it is the whole folder, and the script says when that is written."""
        self.folder, self._patterns = folder, patterns
        self.has_been_marked = False
        self._marked: dict[Path, Version] = {}
        self._unsent_step: int | None = None
        self._last_sent: tuple[int, str] | None = None
        self._numbers = count(1)

    def restore(self, snapshot: str | None) -> None:
        self.folder.mkdir(exist_ok=True)
        if snapshot:
            with zipfile.ZipFile(snapshot) as archive:
                archive.extractall(self.folder)
        self._marked = self._versions()

    def _matches(self, pattern: str) -> list[Path]:
        found = [path for match in self.folder.glob(pattern) for path in (match, *match.rglob("*"))]
        return [path for path in found if path.is_file()]

    def _files(self) -> list[Path]:
        return sorted({path for pattern in self._patterns or ["*"] for path in self._matches(pattern)})

    def _versions(self) -> dict[Path, Version]:
        """Without logs, which grow all the time and are never closed."""
        versions = {}
        with suppress(FileNotFoundError):
            for path in self._files() if self._patterns else ():
                if files.kind(path.name) in (None, "config"):
                    versions[path] = Version.of(path.stat())
        return versions

    def is_new_and_whole(self) -> bool:
        if not (versions := self._versions()) or versions == self._marked:
            return False
        is_quiet = time.time_ns() - max(versions.values()).modified_ns > QUIET_SECONDS * 1e9
        is_all_new = versions.items().isdisjoint(self._marked.items()) and all(
            map(self._matches, self._patterns)
        )
        return (is_quiet or is_all_new) and not _is_any_open(versions)

    def mark(self, step: int) -> None:
        """Says that the files as they are now hold this step."""
        self._marked, self._unsent_step, self.has_been_marked = self._versions(), step, True

    def pack(self, target: Path) -> Packed | None:
        """A zip of what was marked. None if there is nothing new, or the script has written again since."""
        step, self._unsent_step = self._unsent_step, None
        if step is None or self._versions() != self._marked or not (paths := self._files()):
            return None
        path, hashes = target / f"step-{step}-{next(self._numbers)}.zip", {}
        with suppress(FileNotFoundError), zipfile.ZipFile(path, "w", strict_timestamps=False) as archive:
            for file in paths:
                archive.write(file, name := file.relative_to(self.folder).as_posix())
                with archive.open(name) as copy:
                    hashes[name] = hashlib.file_digest(copy, "sha256").hexdigest()  # type: ignore[call-overload]
        sent = step, hashlib.sha256(json.dumps(hashes).encode()).hexdigest()
        if len(hashes) < len(paths) or self._versions() != self._marked or sent == self._last_sent:
            path.unlink()
            return None
        self._last_sent = sent
        return Packed(path, *sent)


def _is_any_open(paths: dict[Path, Version]) -> bool:
    real = {str(path.resolve()) for path in paths}
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            # Only Linux tells the mode.
            if any(file.path in real and getattr(file, "mode", "w") != "r" for file in process.open_files()):
                return True
    return False


class CheckpointSchedule:
    """Which of the checkpoints that a script writes by itself become snapshots."""

    def __init__(self, policy: Snapshots, step: int, pause_at: float) -> None:
        self._policy, self._pause_at = policy, pause_at
        self.record(step)

    def record(self, step: int) -> None:
        every, minutes = self._policy.every, self._policy.minutes
        self.has_passed_pause = step >= self._pause_at
        self._due_step = (step // every + 1) * every if every else math.inf
        self._due_time = time.monotonic() + 60 * minutes if minutes else math.inf

    def is_due(self, step: int) -> bool:
        return step >= self._due_step or time.monotonic() >= self._due_time
