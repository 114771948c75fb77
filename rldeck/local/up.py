"""Starts the services, restarts any that dies, and stops them in order."""

import contextlib
import errno
import fcntl
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from typing import IO

import httpx

from rldeck.errors import CommandError
from rldeck.local import redis_server
from rldeck.local.service import Service
from webapp.core import boot
from webapp.core.datafolder import DataFolder

LOOPBACK, EVERY_ADDRESS = "127.0.0.1", "0.0.0.0"
POLL_SECONDS = 0.1
_PYTHON = [sys.executable, "-P", "-m"]


def run_stack(data: DataFolder, host: str, port: int, slots: int | None, with_worker: bool) -> None:
    redis = None if os.environ.get("RLDECK_REDIS_URL") else redis_server.find_program()
    data.create()
    data.logs.mkdir(exist_ok=True)
    with _lock_data_folder(data) as services_lock, _listen(host, port) as listener:
        url = f"http://{LOOPBACK if host == EVERY_ADDRESS else host}:{listener.getsockname()[1]}"
        if host != LOOPBACK:
            os.environ.setdefault("RLDECK_PUBLIC_URL", url.replace(LOOPBACK, socket.gethostname()))
        sign_in_path = _prepare(data)
        # In the order of stopping: the worker needs the others while it saves.
        commands = {
            "worker": [*_PYTHON, "rldeck", "worker", *([f"--slots={slots}"] if slots else [])]
            if with_worker
            else [],
            "scheduler": [*_PYTHON, "rldeck", "manage", "schedule"],
            "web": [*_PYTHON, "rldeck", "manage", "serve", f"--fd={listener.fileno()}"],
            "redis": redis_server.command(redis, data.redis_socket) if redis else [],
        }
        services = [
            Service(name, command, data.logs, (listener.fileno(),) if name == "web" else ())
            for name, command in commands.items()
            if command
        ]
        with contextlib.closing(_ServiceGroup(services, data, services_lock)) as group:
            group.start()
            if group.wait_until_ready(url, with_worker):
                data.url.write_text(url)
                _print(f"rldeck is up at {url}\n  Sign in:  {url}{sign_in_path}\n  Data:     {data.path}")
                if host != LOOPBACK:
                    _print(f"  From other machines: {os.environ['RLDECK_PUBLIC_URL']}")
                _print("Ctrl-C snapshots running runs and stops.")
                group.supervise()


class _ServiceGroup:
    def __init__(self, services: list[Service], data: DataFolder, lock: IO[str]) -> None:
        from django.conf import settings

        self._services, self._started = services, list[Service]()
        self._stopping = threading.Event()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            # Under nohup, a closed terminal is no reason to stop.
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self._on_signal)
        self._watchdog = subprocess.Popen(
            [*_PYTHON, "rldeck.local.watchdog", str(settings.STOP_SECONDS), str(data.redis_socket.parent)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            pass_fds=[lock.fileno()],
            start_new_session=True,
            text=True,
        )

    def _on_signal(self, number: int, frame: object) -> None:
        if self._stopping.is_set() and number == signal.SIGINT:
            for service in self._started:
                service.process.kill()
        self._stopping.set()

    def start(self) -> None:
        for service in reversed(self._services):
            service.start()
            self._started.insert(0, service)
            self._update_watchdog()

    def _update_watchdog(self) -> None:
        print(*(service.process.pid for service in self._started), file=self._watchdog.stdin, flush=True)

    def wait_until_ready(self, url: str, with_worker: bool) -> bool:
        from django.db import connection

        from webapp.workers.models import Worker

        old_workers = list(Worker.objects.values_list("pk", flat=True))
        with contextlib.closing(connection):
            while not self._stopping.wait(POLL_SECONDS):
                for service in self._services:
                    if service.process.poll() is not None:
                        raise CommandError(
                            f"The {service.name} could not start. {service.last_log_line()} ({service.log})"
                        )
                if (not with_worker or Worker.objects.exclude(pk__in=old_workers).exists()) and _healthy(url):
                    return True
        return False

    def supervise(self) -> None:
        while not self._stopping.wait(POLL_SECONDS):
            for service in filter(Service.due_for_restart, self._services):
                _print(f"The {service.name} ended with code {service.process.returncode}. Starting it again.")
                service.start()
                self._update_watchdog()
        _print("Saving running runs, then stopping. Press Ctrl-C again to stop at once.")

    def close(self) -> None:
        self._watchdog.communicate()
        for service in self._started:
            # They have ended already, unless the watchdog was itself killed.
            service.process.terminate()
            service.process.wait()


def _print(text: str) -> None:
    # The terminal may be gone.
    with contextlib.suppress(OSError):
        print(text, flush=True)


def _healthy(url: str) -> bool:
    try:
        return httpx.get(f"{url}/healthz", timeout=1, trust_env=False).is_success
    except httpx.TransportError:
        return False


@contextlib.contextmanager
def _lock_data_folder(data: DataFolder) -> Iterator[IO[str]]:
    """Locks the data folder. Yields a second lock, which the watchdog holds until the services stop."""
    with (
        (data.path / "up.lock").open("w") as up_lock,
        (data.path / "services.lock").open("w") as services_lock,
    ):
        try:
            fcntl.flock(up_lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CommandError(
                f"rldeck is already up on {data.path}. Stop it, or give another --data."
            ) from None
        fcntl.flock(services_lock, fcntl.LOCK_EX)
        yield services_lock


def _listen(host: str, port: int) -> socket.socket:
    """Opens the port in this process, so that requests queue while the web server restarts."""
    try:
        return socket.create_server((host, port), backlog=2048)
    except OSError as error:
        if error.errno == errno.EADDRNOTAVAIL or (error.errno or 0) < 0:
            raise CommandError(
                f"--host must be an IPv4 address or a name of this machine, not {host!r}."
            ) from None
        reason = (
            "is in use"
            if error.errno == errno.EADDRINUSE
            else f"cannot be opened ({os.strerror(error.errno or 0)})"
        )
        raise CommandError(f"Port {port} {reason}. Choose another with --port.") from None


def _prepare(data: DataFolder) -> str:
    """Migrates before any other process starts, and returns the path of a sign-in link."""
    boot.setup()
    from django.core.management import call_command

    from webapp.accounts.credentials import first_admin, issue_link
    from webapp.core.schema import VersionMismatch

    try:
        call_command("prepare")
    except VersionMismatch as error:
        raise CommandError(error) from None
    return issue_link(first_admin(data))
