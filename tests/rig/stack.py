"""rldeck's services as separate processes, each started by its command in docker-compose.yml."""

import contextlib
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import httpx
import psutil

from tests.rig.api import Api
from tests.rig.backends import Cluster, Local, compose_command
from tests.rig.processes import Process, alive, base_environment, wait_for

# Quick enough to test, and still well above the delays of a busy machine.
SHORT_TIMEOUTS = {"RLDECK_LOST_SECONDS": "8", "RLDECK_BACKOFF_SECONDS": "0", "RLDECK_MAX_RETRIES": "30"}


class WorkerProcess(Process):
    name: str

    def trainers(self) -> list[psutil.Process]:
        """The trainer processes, which are the fork server's children."""
        found: list[psutil.Process] = []
        for process in self.descendants():
            with contextlib.suppress(psutil.Error):
                if "worker.trainer" in process.cmdline() and process.ppid() == self.popen.pid:
                    found += process.children()
        return list(filter(alive, found))


class Stack:
    def __init__(
        self,
        cluster: bool = False,
        variables: dict[str, str] = SHORT_TIMEOUTS,
        backup: Path | None = None,
        backend: type[Local] | None = None,
    ) -> None:
        # Short, as a socket's path must be.
        self.folder = Path(tempfile.mkdtemp(prefix="rldeck-rig-", dir="/tmp"))
        self.backend = (backend or (Cluster if cluster else Local))(self.folder)
        self._variables = variables
        self.workers: dict[str, WorkerProcess] = {}
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.backend.close)
            if backup:
                subprocess.run(["rldeck", "restore", backup], env=self.environment("web"), check=True)
            subprocess.run(compose_command("migrate"), env=self.environment("web"), check=True)
            on_failure.pop_all()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        (self.backend.data_folder("web") / "url").write_text(self.url)
        self.api = Api(self.url, (self.backend.data_folder("web") / "token").read_text())
        descriptor = self._listener.fileno()
        serve = [*compose_command("web"), f"--fd={descriptor}"]
        self.web = Process(serve, self.environment("web"), self.folder / "web.log", pass_fds=[descriptor])
        schedule = compose_command("scheduler")
        self.scheduler = Process(schedule, self.environment("scheduler"), self.folder / "scheduler.log")

    def environment(self, service: str) -> dict[str, str]:
        data = {"RLDECK_DATA": str(self.backend.data_folder(service))}
        return base_environment() | self._variables | self.backend.variables | data

    def manage(self, *arguments: str) -> str:
        return subprocess.check_output(
            ["rldeck", "manage", *arguments], env=self.environment("web"), text=True
        ).strip()

    def start_worker(
        self, name: str, slots: int, prefix: Sequence[object] = (), **variables: str
    ) -> WorkerProcess:
        return self._start(
            name, slots, [*prefix, *compose_command("worker")], self.environment(name) | variables
        )

    def start_http_worker(
        self, name: str, slots: int, *options: str, url: str = "", **variables: str
    ) -> WorkerProcess:
        """A worker with a token of its own, and none of the services' addresses or passwords."""
        command = ["rldeck", "worker", f"--url={url or self.url}", *options]
        own = {
            "RLDECK_TOKEN": self.api.post("/workers/tokens", {"name": name})["token"],
            "RLDECK_DATA": str(self.folder / f"http-{name}"),
        }
        return self._start(name, slots, command, base_environment() | own | variables)

    def _start(
        self, name: str, slots: int, command: list[object], environment: dict[str, str]
    ) -> WorkerProcess:
        before = {worker["id"] for worker in self.api.get("/workers")["items"]}
        process = WorkerProcess(
            [*command, f"--name={name}", f"--slots={slots}"], environment, self.folder / f"{name}.log"
        )
        process.name, self.workers[name] = name, process

        def registered() -> bool:
            assert process.running, process.log.read_text()
            return any(worker["id"] not in before for worker in self.online(name))

        wait_for(registered, f"worker {name}")
        return process

    def online(self, name: str) -> list[dict[str, Any]]:
        return [worker for worker in self.api.get("/workers")["items"] if worker["name"] == name]

    def drain(self, name: str, draining: bool = True) -> None:
        for worker in self.online(name):
            self.api.post(f"/workers/{worker['id']}/{'drain' if draining else 'undrain'}")

    def healthy(self) -> bool:
        with contextlib.suppress(httpx.TransportError):
            return self.api.http.get(f"{self.url}/healthz").is_success
        return False

    def logs(self) -> str:
        tails = {
            log.name: log.read_text(errors="replace")[-3000:] for log in sorted(self.folder.glob("*.log"))
        }
        return "\n".join(f"--- {name}\n{tail}" for name, tail in tails.items())

    def close(self) -> None:
        for process in (*self.workers.values(), self.scheduler, self.web):
            process.destroy()
        self._listener.close()
        self.backend.close()
        shutil.rmtree(self.folder, ignore_errors=True)
