"""Many HTTP workers in one process. Their requests are a real worker's, and their runs train nothing."""

import contextlib
import random
import threading
import time
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import psutil

from tests.rig.processes import wait_for
from tests.rig.stack import Stack
from webapp.core import release
from webapp.core.retry import retry
from webapp.worker_interface.payloads import PointColumns, Registration, RunProgress, UnclaimedJob
from webapp.workers.inventory import Inventory, Usage
from worker.batch_writer import BatchWriter
from worker.heartbeat import heartbeat_seconds
from worker.http_connection import HttpConnection
from worker.http_server import HttpServer
from worker.job_client import JobClient

LOST_SECONDS = 15
SETTLE_SECONDS, MEASURED_SECONDS = 10, 60
# Points a second, about as PPO logs them.
RATES = {"episode/return": 10, "episode/length": 10} | {f"train/loss_{index}": 1 for index in range(6)}


class Load(NamedTuple):
    cores: dict[str, float]
    """What each service uses."""
    longest_heartbeat_gap: float
    page_seconds: float
    """The median time of a small API request meanwhile."""
    attempts: int
    points_sent: int
    points_stored: int


class SimulatedWorker:
    def __init__(self, url: str, token: str, number: int, done: threading.Event) -> None:
        self.heartbeats: list[float] = []
        self.points_sent = 0
        self._done = done
        self._server = HttpServer(
            HttpConnection(url, token), LOST_SECONDS, self._start_run, threading.Event()
        )
        inventory = Inventory(cpus=1, memory=2**34, algorithms=["ppo"], envs=["CartPole-v1"])
        name = f"node{number}"
        self._worker = Registration(
            id=name, name=name, host=name, release=release.name(), slots=1, inventory=inventory
        )
        self.run: threading.Thread | None = None
        threading.Thread(target=self._heartbeat_loop, daemon=True).start()

    def _heartbeat_loop(self) -> None:
        time.sleep(random.uniform(0, SETTLE_SECONDS))
        retry(lambda: self._server.register(self._worker, Usage()))
        while not self._done.wait(heartbeat_seconds(LOST_SECONDS)):
            retry(lambda: self._server.report_usage(self._worker.id, Usage()))
            self.heartbeats.append(time.monotonic())

    def _start_run(self, delivered: UnclaimedJob) -> None:
        if not self.run:
            self.run = threading.Thread(target=self._send_points, args=[delivered], daemon=True)
            self.run.start()

    def _send_points(self, delivered: UnclaimedJob) -> None:
        job, step = JobClient(self._server, "run", delivered.job_id, delivered.attempt), 0
        job.call(job.server.claim_run)
        job.call(job.server.begin_attempt, None, {})
        with contextlib.closing(BatchWriter(job, LOST_SECONDS)) as writer:
            while not self._done.wait(1):
                step += 1000
                for name, rate in RATES.items():
                    values = [random.random() for _ in range(rate)]
                    writer.add_points(
                        name, PointColumns(steps=[step] * rate, values=values, times=[time.time()] * rate)
                    )
                    self.points_sent += rate
                writer.set_progress(RunProgress(step=step))


def _cpu_seconds(pid: int) -> float:
    parent = psutil.Process(pid)
    return sum(sum(process.cpu_times()[:2]) for process in (parent, *parent.children()))


def measure(stack: Stack, count: int) -> Load:
    api, done = stack.api, threading.Event()
    token = api.post("/workers/tokens", {"name": "simulated"})["token"]
    run_ids = api.submit_seeds(
        {
            "algorithm": "ppo",
            "env": "CartPole-v1",
            "steps": 10**9,
            "seeds": list(range(count)),
            "execution": "eager",
        }
    )
    workers = [SimulatedWorker(stack.url, token, number, done) for number in range(count)]
    wait_for(lambda: all(worker.points_sent for worker in workers), "every run to begin")
    time.sleep(SETTLE_SECONDS)
    services = {
        "web": stack.web,
        "scheduler": stack.scheduler,
        "PostgreSQL": getattr(stack.backend, "postgres", None),
    }
    pids = {name: process.popen.pid for name, process in services.items() if process}
    before, began = {name: _cpu_seconds(pid) for name, pid in pids.items()}, time.monotonic()
    page_seconds = []
    while time.monotonic() - began < MEASURED_SECONDS:
        page_seconds.append(api.http.get("/runs", params={"limit": 1}).elapsed.total_seconds())
        time.sleep(5)
    cores = {
        name: (_cpu_seconds(pid) - before[name]) / (time.monotonic() - began) for name, pid in pids.items()
    }
    done.set()
    runs = api.get("/runs", limit=1000)["items"]
    for worker in workers:
        assert worker.run
        worker.run.join()
    return Load(
        cores,
        max(later - earlier for worker in workers for earlier, later in pairwise(worker.heartbeats)),
        float(np.median(page_seconds)),
        sum(run["attempt"] for run in runs),
        sum(worker.points_sent for worker in workers),
        sum(series["count"] for run_id in run_ids for series in api.get(f"/runs/{run_id}/series")["items"]),
    )
