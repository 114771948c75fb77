"""One child process of `rldeck up`."""

import subprocess
import time
from dataclasses import dataclass, field
from pathlib import Path

RESTART_SECONDS = 1
MAX_LOG_BYTES = 20 * 2**20


@dataclass
class Service:
    name: str
    command: list[str]
    logs: Path
    descriptors: tuple[int, ...] = ()
    process: subprocess.Popen[bytes] = field(init=False)
    _started: float = 0

    @property
    def log(self) -> Path:
        return self.logs / f"{self.name}.log"

    def start(self) -> None:
        if self.log.exists() and self.log.stat().st_size > MAX_LOG_BYTES:
            self.log.replace(self.log.with_suffix(".old.log"))
        with self.log.open("ab") as log:
            # A session of its own, so that Ctrl-C reaches only `up`, which stops them in order.
            self.process = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=self.descriptors,
                start_new_session=True,
            )
        self._started = time.monotonic()

    def due_for_restart(self) -> bool:
        return self.process.poll() is not None and time.monotonic() - self._started > RESTART_SECONDS

    def last_log_line(self) -> str:
        return self.log.read_text(errors="replace").strip().rpartition("\n")[2]
