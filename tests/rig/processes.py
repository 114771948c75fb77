"""Child processes, and waiting on conditions."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import psutil

ROOT = Path(__file__).parents[2]
# Only a guard against hanging. With several suites on two cores, starting torch can take a minute.
TIMEOUT_SECONDS = 300

Found = TypeVar("Found")

_port_locks: list[socket.socket] = []


def wait_for(condition: Callable[[], Found | None], what: str, seconds: float = TIMEOUT_SECONDS) -> Found:
    started = time.monotonic()
    while not (found := condition()):
        if (waited := time.monotonic() - started) > seconds:
            raise TimeoutError(f"Gave up waiting for {what}.")
        # Less often as the wait grows, since asking the server takes CPU from what is awaited.
        time.sleep(min(0.1 + waited / 10, 0.5))
    return found


def free_port() -> int:
    """A port that nothing else will take before its server starts, or while it restarts."""
    # Below those that the kernel hands out. The UDP port is a lock against other test processes.
    for port in range(20_000, 32_000):
        lock = socket.socket(type=socket.SOCK_DGRAM)
        try:
            lock.bind(("127.0.0.1", port))
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            lock.close()
        else:
            _port_locks.append(lock)
            return port
    raise OSError("No port is free.")


def accepts(host: str, port: int) -> bool:
    with contextlib.suppress(OSError), socket.create_connection((host, port), timeout=1):
        return True
    return False


def alive(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def base_environment() -> dict[str, str]:
    """This process's variables, less all that could point a child at someone's real install."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("RLDECK_", "DJANGO_", "AWS_"))
        # Or each child would compile our modules anew.
        and name != "PYTHONDONTWRITEBYTECODE"
    }
    return kept | {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PYTHONPATH": str(ROOT),
        "RLDECK_PLUGINS": "tests.envs",
        "RLDECK_CACHE": os.environ.get("RLDECK_CACHE", str(ROOT / ".tools" / "test-cache")),
    }


class Process:
    """A command that can be ended and started again."""

    def __init__(
        self, command: Sequence[object], environment: Mapping[str, str], log: Path, **options: Any
    ) -> None:
        self.command, self.environment, self.log = [str(word) for word in command], environment, log
        self._options = {"cwd": log.parent} | options
        self.start()

    def start(self) -> None:
        with self.log.open("ab") as log:
            self.popen = subprocess.Popen(
                self.command,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **self._options,
            )

    @property
    def running(self) -> bool:
        return self.popen.poll() is None

    def descendants(self) -> list[psutil.Process]:
        with contextlib.suppress(psutil.Error):
            return (
                list(filter(alive, psutil.Process(self.popen.pid).children(recursive=True)))
                if self.running
                else []
            )
        return []

    def end(self, number: int = signal.SIGKILL) -> int:
        """Signals the main process alone, and gives its exit code."""
        self.popen.send_signal(number)
        return self.popen.wait(TIMEOUT_SECONDS)

    def destroy(self) -> None:
        descendants = self.descendants()
        self.end()
        for process in descendants:
            with contextlib.suppress(psutil.Error):
                process.kill()
