"""An actor's folder: its checked copy of the policy, and the episodes that wait to be sent."""

import hashlib
import itertools
import json
import time
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from rlcore.core.files import atomic_write, file_sha256


class Held(NamedTuple):
    version: int
    sha256: str


class Home:
    def __init__(self, root: Path, address: str) -> None:
        """Each actor of one `address` on a machine takes the first folder that no other has."""
        for number in itertools.count():
            self.path = root / f"{hashlib.sha256(address.encode()).hexdigest()[:12]}-{number}"
            self.path.mkdir(parents=True, exist_ok=True)
            self._lock = FileLock(self.path / ".lock")
            try:
                self._lock.acquire(blocking=False)
                break
            except Timeout:
                continue
        self._note, self.refused = self.path / "policy.json", self.path / "refused"
        for unfinished in self.path.glob(".*.partial"):
            unfinished.unlink()

    def file_of(self, held: Held) -> Path:
        return self.path / f"policy-{held.sha256}.zip"

    def checked_copy(self) -> Held | None:
        try:
            held = Held(**json.loads(self._note.read_bytes()))
            return held if file_sha256(self.file_of(held)) == held.sha256 else None
        except (FileNotFoundError, ValueError, TypeError):
            return None

    def keep(self, held: Held) -> None:
        """Once it has loaded. It is then the copy for an outage."""
        with atomic_write(self._note) as file:
            file.write(json.dumps(held._asdict()).encode())
        # By age, since one that came after it may be about to be loaded.
        fetched = self.file_of(held).stat().st_mtime_ns
        for other in self.path.glob("policy-*.zip"):
            if other.stat().st_mtime_ns < fetched:
                other.unlink()

    def new_batch(self) -> Path:
        return self.path / f"episodes-{time.time_ns()}.zip"

    def waiting(self) -> list[Path]:
        """Oldest first."""
        return sorted(self.path.glob("episodes-*.zip"))
