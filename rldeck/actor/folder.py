"""An actor's folder on disk: the cached policy, and the episodes that are not yet uploaded."""

import hashlib
import itertools
import json
import time
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from rlcore.core.files import atomic_write, file_sha256


class CachedPolicy(NamedTuple):
    version: int
    sha256: str


class ActorFolder:
    def __init__(self, root: Path, policy_url: str) -> None:
        """Locks the first free folder for `policy_url`, so that several actors can share a machine."""
        for number in itertools.count():
            self.path = root / f"{hashlib.sha256(policy_url.encode()).hexdigest()[:12]}-{number}"
            self.path.mkdir(parents=True, exist_ok=True)
            self._lock = FileLock(self.path / ".lock")
            try:
                self._lock.acquire(blocking=False)
                break
            except Timeout:
                continue
        self._index, self.refused = self.path / "policy.json", self.path / "refused"
        for partial in self.path.glob(".*.partial"):
            partial.unlink()

    def policy_file(self, policy: CachedPolicy) -> Path:
        return self.path / f"policy-{policy.sha256}.zip"

    def cached_policy(self) -> CachedPolicy | None:
        """The policy that was last loaded, if its file still has the right SHA-256."""
        try:
            policy = CachedPolicy(**json.loads(self._index.read_bytes()))
            return policy if file_sha256(self.policy_file(policy)) == policy.sha256 else None
        except (FileNotFoundError, ValueError, TypeError):
            return None

    def cache(self, policy: CachedPolicy) -> None:
        """Makes a policy that has loaded the fallback for an outage, and deletes older ones."""
        with atomic_write(self._index) as file:
            file.write(json.dumps(policy._asdict()).encode())
        # By age, since a newer download may be about to be loaded.
        downloaded = self.policy_file(policy).stat().st_mtime_ns
        for other in self.path.glob("policy-*.zip"):
            if other.stat().st_mtime_ns < downloaded:
                other.unlink()

    def new_episode_file(self) -> Path:
        return self.path / f"episodes-{time.time_ns()}.zip"

    def pending_files(self) -> list[Path]:
        """The episode files that are not yet uploaded, oldest first."""
        return sorted(self.path.glob("episodes-*.zip"))
