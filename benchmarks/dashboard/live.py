"""Benchmarks of a live run: its start-up time, the overhead of watching it, and its charts' latency."""

import csv
import json
import re
import selectors
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import psutil
from playwright.sync_api import Page

from benchmarks.dashboard import clients
from benchmarks.dashboard.results import Measurements, at_least, at_most
from benchmarks.dashboard.series import METRIC
from benchmarks.measuring import interleaved_medians
from benchmarks.training.ours import spec_of
from benchmarks.training.workloads import STEADY_STATE
from tests.rig.browsing import drawn, plot
from tests.rig.processes import wait_for
from tests.rig.stack import Stack

WATCHED_SECONDS = 40


def _spec(workload: str, steps: int) -> dict[str, Any]:
    return spec_of(STEADY_STATE[workload], steps=steps, execution="compiled", evaluation={"episodes": 0})


def first_step(stack: Stack, scale: float) -> Measurements:
    stack.start_worker("idle", 1)

    def wait() -> float:
        submitted = time.time()
        run_id = stack.api.submit(
            {"algorithm": "ppo", "env": "TimestampedCartPole-v0", "steps": 1, "execution": "eager"}
        )
        # Polling the run's state would slow its start.
        time.sleep(2)
        stack.api.wait(run_id)
        return float(re.findall(r"First step at (\S+)", stack.api.log(run_id))[0]) - submitted

    wait()
    yield at_most(0.5, "s", "Submit to first environment step", interleaved_medians(wait)[0], 2)


def _throughput(steps: Sequence[float], times: Sequence[float]) -> float:
    """Steps per second over the last three quarters of a run, by when the page has loaded."""
    start = len(steps) // 4
    return (steps[-1] - steps[start]) / (times[-1] - times[start])


def _throughput_alone(stack: Stack, spec: dict[str, Any]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "spec.json").write_text(json.dumps(spec))
        command = ["rldeck", "train", "spec.json", "--out", "out"]
        subprocess.run(command, cwd=folder, env=stack.environment("web"), capture_output=True, check=True)
        with Path(folder, "out/seed-0/metrics.csv").open() as file:
            rows = [row for row in csv.reader(file) if row[0] == "time/steps_per_second"]
    return _throughput([int(row[1]) for row in rows], [float(row[3]) for row in rows])


def _throughput_under_a_worker(stack: Stack, spec: dict[str, Any], page: Page | None) -> float:
    run_id = stack.api.submit(spec)
    trainers = wait_for(stack.workers["one"].trainers, "the trainer")
    if page:
        page.goto(f"{stack.url}/runs/{run_id}")
        drawn(page, METRIC, "data.length")
    psutil.wait_procs(trainers)
    stack.api.wait(run_id)
    if page:
        page.goto("about:blank")
    curve = stack.api.get(f"/runs/{run_id}/metrics", name="time/steps_per_second")
    return _throughput(curve["steps"], curve["times"])


def _throughput_while_streaming(stack: Stack, spec: dict[str, Any]) -> float:
    """Throughput under the load of a remote browser: one stream, and a refresh every second."""
    run_id = stack.api.submit(spec)
    trainers = wait_for(stack.workers["one"].trainers, "the trainer")
    with clients.rldeck(stack) as http, _open_streams(stack, run_id, 1):
        while psutil.wait_procs(trainers, timeout=1)[1]:
            http.get(f"/runs/{run_id}")
    stack.api.wait(run_id)
    curve = stack.api.get(f"/runs/{run_id}/metrics", name="time/steps_per_second")
    return _throughput(curve["steps"], curve["times"])


def under_a_worker(stack: Stack, scale: float) -> Measurements:
    stack.start_worker("one", 1)
    spec = _spec("dqn-cartpole", 50_000)
    with clients.browser(stack) as page:
        page.goto("about:blank")
        alone, streaming, watched = interleaved_medians(
            partial(_throughput_alone, stack, spec),
            partial(_throughput_while_streaming, stack, spec),
            partial(_throughput_under_a_worker, stack, spec, page),
        )
    title = "dqn-cartpole under a worker, its page and stream being served"
    yield at_least(95, "%", title, 100 * streaming / alone, f"of {alone:,.0f} steps/s")
    yield at_least(95, "%", "The same with the browser on these cores too", 100 * watched / alone)


def under_an_http_worker(stack: Stack, scale: float) -> Measurements:
    stack.start_http_worker("one", 1, RLDECK_PLUGINS=stack.environment("web")["RLDECK_PLUGINS"])
    spec = _spec("dqn-cartpole", 50_000)
    alone, streaming = interleaved_medians(
        partial(_throughput_alone, stack, spec), partial(_throughput_while_streaming, stack, spec)
    )
    title = "dqn-cartpole under an HTTP worker, its page and stream being served"
    yield at_least(95, "%", title, 100 * streaming / alone, f"of {alone:,.0f} steps/s")


def trainer_memory(stack: Stack, scale: float) -> Measurements:
    worker, spec = stack.start_worker("one", 1), _spec("dqn-cartpole", 10**7)
    run_id, sizes = stack.api.submit(spec), []
    for buffer_fills in (1.2, 4.1):
        # In stages, as each wait has a time limit.
        for step in range(0, int(buffer_fills * spec["params"]["buffer_size"]), 10_000):
            stack.api.wait(run_id, "running", step=step)
        sizes.append(worker.trainers()[0].memory_info().rss / 1e6)
    title = "A trainer's memory growth while its full replay buffer is overwritten 3 times"
    yield at_most(0, "MB", title, round(sizes[1] - sizes[0], 1), 1)


@contextmanager
def _open_streams(stack: Stack, run_id: str, count: int) -> Iterator[list[int]]:
    """Opens streams that are read but not parsed, to stay cheap. Yields the bytes received by each."""
    address, received, done = urlsplit(stack.url), [0] * count, threading.Event()
    lines = [
        f"GET /api/v1/runs/{run_id}/stream HTTP/1.1",
        f"Host: {address.netloc}",
        f"Authorization: Bearer {stack.api.token}",
    ]
    with ExitStack() as sockets, selectors.DefaultSelector() as selector:
        for index in range(count):
            stream = sockets.enter_context(socket.create_connection((str(address.hostname), address.port)))
            stream.sendall("\r\n".join([*lines, "", ""]).encode())
            assert stream.recv(12).endswith(b"200")
            selector.register(stream, selectors.EVENT_READ, (index, stream))

        def read() -> None:
            while not done.wait(0.1):
                for key, _ in selector.select(0):
                    index, stream = key.data
                    received[index] += len(stream.recv(2**20))

        reader = threading.Thread(target=read)
        reader.start()
        try:
            yield received
        finally:
            done.set()
            reader.join()


def latency(stack: Stack, scale: float) -> Measurements:
    stack.start_worker("one", 1)
    run_id = stack.api.submit(_spec("dqn-cartpole", 10**7))
    stack.api.wait(run_id, "running", step=5000)
    with clients.browser(stack) as page, _open_streams(stack, run_id, int(200 * scale) - 1) as received:
        page.goto(f"{stack.url}/runs/{run_id}")
        drawn(page, METRIC, "data.length")
        page.evaluate(f"""() => {{
            const plot = {plot(METRIC)};
            window.draws = [];
            plot.on("plotly_afterplot", () => draws.push([Date.now() / 1000, plot.data[0].x.at(-1)]));
        }}""")
        began, before = time.time(), list(received)
        time.sleep(WATCHED_SECONDS + 5)
        drawn_at, last_step = np.array(page.evaluate("draws")).T
        gained = np.subtract(received, before)
    assert gained.min() > 0.9 * gained.max(), "A stream fell behind."
    curve = stack.api.get(f"/runs/{run_id}/metrics", name=METRIC)
    delays = [
        drawn_at[last_step >= step].min(initial=np.inf) - ended
        for step, ended in zip(curve["steps"], curve["times"], strict=True)
        if began < ended < began + WATCHED_SECONDS
    ]
    p50, p95 = np.percentile(delays, [50, 95])
    title = "Episode end to a point drawn, p95, with 200 streams of the run"
    yield at_most(0.5, "s", title, p95, 2, f"(median {p50:.2f} s)")
