"""Where an install keeps its files. It imports no Django, so that the command line starts quickly."""

import hashlib
import os
import secrets
import tempfile
from pathlib import Path

import platformdirs
from filelock import FileLock

DEFAULT_URL = "http://127.0.0.1:8000"


class DataFolder:
    def __init__(self, path: Path | None = None) -> None:
        chosen = path or os.environ.get("RLDECK_DATA") or platformdirs.user_data_dir("rldeck")
        self.path = Path(chosen).expanduser().resolve()
        self.database = self.path / "rldeck.sqlite3"
        self.snapshots = self.path / "snapshots"
        self.scratch = self.path / "scratch"
        self.uploads = self.path / "uploads"
        self.logs = self.path / "logs"
        self.spool = self.path / "spool"
        self.reserve = self.path / "reserve"
        self.token = self.path / "token"
        self.url = self.path / "url"

    @property
    def redis_socket(self) -> Path:
        # A socket's path may have about 100 bytes, so it cannot sit in a deep data folder.
        # Not TMPDIR either, which may differ in the shell that starts a second worker.
        folder = hashlib.sha256(os.fsencode(self.path)).hexdigest()[:16]
        return Path("/tmp", f"rldeck-{os.getuid()}-{folder}", "redis.sock")

    def address(self, public_url: str = "") -> str:
        """Where people reach the server."""
        return public_url or (self.url.read_text().strip() if self.url.exists() else DEFAULT_URL)

    def create(self) -> None:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)

    def secret_key(self) -> str:
        self.create()
        file = self.path / "secret"
        with FileLock(self.path / "secret.lock"):
            if not file.exists():
                write_private(file, secrets.token_urlsafe(48))
        return file.read_text()


def write_private(path: Path, text: str) -> None:
    """Replaces `path` in one step with a file of mode 0600."""
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    Path(file.name).replace(path)
