"""A run in training: how soon it starts, what watching costs it, and how soon its points show."""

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
from benchmarks.dashboard.series import NAME, Figures
from benchmarks.measuring import in_turn
from benchmarks.training.ours import spec_of
from benchmarks.training.workloads import STEADY
from tests.rig.browsing import drawn, plot
from tests.rig.processes import wait_for
from tests.rig.stack import Stack

WATCHED_SECONDS = 40


def _spec(workload: str, steps: int) -> dict[str, Any]:
    return spec_of(STEADY[workload], steps=steps, execution="compiled", evaluation={"episodes": 0})


def first_step(stack: Stack, share: float) -> Figures:
    stack.start_worker("idle", 1)

    def wait() -> float:
        submitted = time.time()
        run_id = stack.api.submit({"algorithm": "ppo", "env": "Stamped-v0", "steps": 1, "execution": "eager"})
        # Asking for the run's state would take time from it.
        time.sleep(2)
        stack.api.wait(run_id)
        return float(re.findall(r"First step at (\S+)", stack.api.log(run_id))[0]) - submitted

    wait()
    yield "Submit to first environment step", f"{in_turn(wait)[0]:.2f} s"


def _pace(steps: Sequence[float], times: Sequence[float]) -> float:
    """From a quarter of the way on, when the page has loaded."""
    start = len(steps) // 4
    return (steps[-1] - steps[start]) / (times[-1] - times[start])


def _pace_alone(stack: Stack, spec: dict[str, Any]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "spec.json").write_text(json.dumps(spec))
        command = ["rldeck", "train", "spec.json", "--out", "out"]
        subprocess.run(command, cwd=folder, env=stack.environment("web"), capture_output=True, check=True)
        with Path(folder, "out/seed-0/metrics.csv").open() as file:
            rows = [row for row in csv.reader(file) if row[0] == "time/steps_per_second"]
    return _pace([int(row[1]) for row in rows], [float(row[3]) for row in rows])


def _pace_under_a_worker(stack: Stack, spec: dict[str, Any], page: Page | None) -> float:
    run_id = stack.api.submit(spec)
    trainers = wait_for(stack.workers["one"].trainers, "the trainer")
    if page:
        page.goto(f"{stack.url}/runs/{run_id}")
        drawn(page, NAME, "data.length")
    psutil.wait_procs(trainers)
    stack.api.wait(run_id)
    if page:
        page.goto("about:blank")
    curve = stack.api.get(f"/runs/{run_id}/metrics", name="time/steps_per_second")
    return _pace(curve["steps"], curve["times"])


def _pace_while_streaming(stack: Stack, spec: dict[str, Any]) -> float:
    """What a browser on another machine costs this one: a stream, and a refresh every second."""
    run_id = stack.api.submit(spec)
    trainers = wait_for(stack.workers["one"].trainers, "the trainer")
    with clients.rldeck(stack) as http, _open_streams(stack, run_id, 1):
        while psutil.wait_procs(trainers, timeout=1)[1]:
            http.get(f"/runs/{run_id}")
    stack.api.wait(run_id)
    curve = stack.api.get(f"/runs/{run_id}/metrics", name="time/steps_per_second")
    return _pace(curve["steps"], curve["times"])


def under_a_worker(stack: Stack, share: float) -> Figures:
    stack.start_worker("one", 1)
    spec = _spec("dqn-cartpole", 50_000)
    with clients.browser(stack) as page:
        page.goto("about:blank")
        alone, streaming, watched = in_turn(
            partial(_pace_alone, stack, spec),
            partial(_pace_while_streaming, stack, spec),
            partial(_pace_under_a_worker, stack, spec, page),
        )
    yield (
        "dqn-cartpole under a worker, its page and stream being served",
        f"{streaming / alone:.0%} of {alone:,.0f} steps/s",
    )
    yield "The same with the browser on these cores too", f"{watched / alone:.0%}"


def trainer_memory(stack: Stack, share: float) -> Figures:
    worker, spec = stack.start_worker("one", 1), _spec("dqn-cartpole", 10**7)
    run_id, sizes = stack.api.submit(spec), []
    for fillings in (1.2, 4.1):
        # In stages, as each wait has a time limit.
        for step in range(0, int(fillings * spec["params"]["buffer_size"]), 10_000):
            stack.api.wait(run_id, "running", step=step)
        sizes.append(worker.trainers()[0].memory_info().rss / 1e6)
    yield (
        "A trainer's growth from a full replay until it has been refilled 3 times",
        f"{sizes[1] - sizes[0]:.1f} MB",
    )


@contextmanager
def _open_streams(stack: Stack, run_id: str, count: int) -> Iterator[list[int]]:
    """Readers that cost next to nothing, as they parse nothing. Gives the bytes that each has had."""
    address, received, done = urlsplit(stack.url), [0] * count, threading.Event()
    lines = [
        f"GET /api/v1/runs/{run_id}/stream HTTP/1.1",
        f"Host: {address.netloc}",
        f"Authorization: Bearer {stack.api.token}",
    ]
    with ExitStack() as sockets, selectors.DefaultSelector() as selector:
        for index in range(count):
            own = sockets.enter_context(socket.create_connection((str(address.hostname), address.port)))
            own.sendall("\r\n".join([*lines, "", ""]).encode())
            assert own.recv(12).endswith(b"200")
            selector.register(own, selectors.EVENT_READ, (index, own))

        def read() -> None:
            while not done.wait(0.1):
                for key, _ in selector.select(0):
                    index, own = key.data
                    received[index] += len(own.recv(2**20))

        reader = threading.Thread(target=read)
        reader.start()
        try:
            yield received
        finally:
            done.set()
            reader.join()


def latency(stack: Stack, share: float) -> Figures:
    stack.start_worker("one", 1)
    run_id = stack.api.submit(_spec("dqn-cartpole", 10**7))
    stack.api.wait(run_id, "running", step=5000)
    with clients.browser(stack) as page, _open_streams(stack, run_id, int(200 * share) - 1) as received:
        page.goto(f"{stack.url}/runs/{run_id}")
        drawn(page, NAME, "data.length")
        page.evaluate(f"""() => {{
            const plot = {plot(NAME)};
            window.draws = [];
            plot.on("plotly_afterplot", () => draws.push([Date.now() / 1000, plot.data[0].x.at(-1)]));
        }}""")
        began, before = time.time(), list(received)
        time.sleep(WATCHED_SECONDS + 5)
        drawn_at, last_step = np.array(page.evaluate("draws")).T
        gained = np.subtract(received, before)
    assert gained.min() > 0.9 * gained.max(), "A stream fell behind."
    curve = stack.api.get(f"/runs/{run_id}/metrics", name=NAME)
    delays = [
        drawn_at[last_step >= step].min(initial=np.inf) - ended
        for step, ended in zip(curve["steps"], curve["times"], strict=True)
        if began < ended < began + WATCHED_SECONDS
    ]
    middle, high = np.percentile(delays, [50, 95])
    yield (
        "Episode end to a point drawn, p95, with 200 streams of the run",
        f"{high:.2f} s (median {middle:.2f} s)",
    )
