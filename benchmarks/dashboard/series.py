"""Benchmarks of one long series: ingestion, downsampling for a chart, a full read, and size on disk."""

import json
import os
import sqlite3
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any
from unittest import mock

import httpx
import numpy as np
import psutil
import psycopg

import rldeck
from benchmarks.dashboard import clients
from benchmarks.dashboard.results import Measurement, Measurements, at_least, at_most
from benchmarks.measuring import ROUNDS, interleaved_medians, memory_growth, seconds
from rldeck.tracking.uploader import POINTS_PER_REQUEST
from tests.rig.stack import Stack

METRIC = "episode/return"
MLFLOW_MAX_BATCH = 1000
CHART_POINTS = 2000
JSON_HEADERS = {"Content-Type": "application/json"}


def columns(start: int, count: int, seed: int = 0) -> dict[str, list[Any]]:
    """Points with uneven steps and times, and values that use all 64 bits: the worst case for the disk."""
    rng, index = np.random.default_rng([seed, start]), np.arange(start, start + count)
    return {
        "steps": (200 * index + rng.integers(200, size=count)).tolist(),
        "values": (np.log1p(index) * 30 + rng.normal(0, 20, count)).tolist(),
        "times": (1.8e9 + (50 * index + rng.integers(50, size=count)) / 1000).tolist(),
    }


def new_run(http: httpx.Client, **fields: Any) -> str:
    return str(http.post("/api/v1/runs", json={"name": "benchmark"} | fields).json()["id"])


def fill(http: httpx.Client, run_id: str, count: int, seed: int = 0) -> None:
    for start in range(0, count, POINTS_PER_REQUEST):
        batch = columns(start, min(POINTS_PER_REQUEST, count - start), seed)
        http.post(f"/api/v1/runs/{run_id}/metrics", json={"name": METRIC} | batch)


def _sender(http: httpx.Client, path: str, bodies: list[Any]) -> Callable[[], float]:
    """A function that sends the next fifth and returns the seconds taken. JSON encoding is not timed."""
    texts, size = [json.dumps(body).encode() for body in bodies], len(bodies) // ROUNDS
    fifths = (texts[start : start + size] for start in range(0, len(texts), size))
    return lambda: seconds(
        lambda: [http.post(path, content=text, headers=JSON_HEADERS) for text in next(fifths)]
    )


def _for_mlflow(run_id: str, batch: dict[str, list[Any]]) -> dict[str, Any]:
    points = [
        {"key": METRIC, "step": step, "value": value, "timestamp": round(time * 1000)}
        for step, value, time in zip(*batch.values(), strict=True)
    ]
    return {"run_id": run_id, "metrics": points}


def one_series(stack: Stack, scale: float) -> Measurements:
    count = int(200_000 * scale)
    with clients.rldeck(stack) as ours, clients.mlflow(stack) as (theirs, _):
        their_id = theirs.post("/runs/create", json={"experiment_id": "0"}).json()["run"]["info"]["run_id"]
        path, other = (f"/api/v1/runs/{new_run(ours)}/metrics" for _ in range(2))
        small, large = (
            [columns(start, size) for start in range(0, count, size)]
            for size in (MLFLOW_MAX_BATCH, min(POINTS_PER_REQUEST, count // ROUNDS))
        )
        *our_times, peer = interleaved_medians(
            _sender(ours, other, [{"name": METRIC} | batch for batch in large]),
            _sender(ours, path, [{"name": METRIC} | batch for batch in small]),
            _sender(theirs, "/runs/log-batch", [_for_mlflow(their_id, batch) for batch in small]),
        )
        for batches, elapsed in zip(("`rldeck.track`'s batches", "batches of 1,000"), our_times, strict=True):
            rates = f"{count / ROUNDS / elapsed:,.0f}/s, MLflow {count / ROUNDS / peer:,.0f}/s"
            yield at_least(30, "x", f"Ingesting 200,000 points, in {batches}", peer / elapsed, f"({rates})")

        charts = (
            partial(ours.get, path, params={"name": METRIC, "points": CHART_POINTS}),
            partial(
                theirs.get,
                "/metrics/get-history-bulk-interval",
                params={"run_ids": their_id, "metric_key": METRIC, "max_results": CHART_POINTS},
            ),
        )
        full_reads = (
            partial(ours.get, path, params={"name": METRIC}),
            partial(theirs.get, "/metrics/get-history", params={"run_id": their_id, "metric_key": METRIC}),
        )
        assert len(full_reads[0]().json()["values"]) == len(full_reads[1]().json()["metrics"]) == count
        for title, requests, target in [
            ("A 2,000-point chart of them", charts, 20),
            ("All of them", full_reads, 30),
        ]:
            elapsed, peer = interleaved_medians(*(partial(seconds, request) for request in requests))
            times = f"({elapsed * 1000:,.0f} ms, MLflow {peer * 1000:,.0f} ms)"
            yield at_least(target, "x", title, peer / elapsed, times)


def many_metrics(stack: Stack, scale: float) -> Measurements:
    metrics = {f"layer/{number}": number / 7 for number in range(int(1000 * scale))}

    def track() -> None:
        run = rldeck.track("benchmark")
        for step in range(100):
            run.log(metrics, step)
        assert run.finish()

    variables = {"RLDECK_URL": stack.url, "RLDECK_TOKEN": stack.api.token, "RLDECK_DATA": str(stack.folder)}
    with mock.patch.dict(os.environ, variables):
        (elapsed,) = interleaved_medians(partial(seconds, track))
    yield at_most(3, "s", "Tracking 100 steps of 1,000 metrics, until all are stored", elapsed, 2)


def long_series(stack: Stack, scale: float) -> Measurements:
    count = int(10**7 * scale)
    with clients.rldeck(stack) as http:
        run_id, before = new_run(http), _bytes_on_disk(stack)
        fill(http, run_id, count)
        path = f"/api/v1/runs/{run_id}/metrics"
        (elapsed,) = interleaved_medians(
            partial(seconds, partial(http.get, path, params={"name": METRIC, "points": CHART_POINTS}))
        )
        yield at_most(150, "ms", "A 2,000-point chart of 10 million points", elapsed * 1000)
        yield from _long_charts(stack, http, run_id, count)
        yield Measurement(
            "All 10 million", f"{seconds(partial(http.get, path, params={'name': METRIC})):.1f} s"
        )
    yield at_most(16, "bytes", "Disk per point", (_bytes_on_disk(stack) - before) / count, 1)


def _long_charts(stack: Stack, http: httpx.Client, run_id: str, count: int) -> Measurements:
    """The run has not ended, so no chart of it is cached."""
    # A new process, as this one may hold free memory from taking the points in.
    stack.web.end()
    stack.web.start()
    http.get("/workers")
    last, web = columns(count - 1, 1)["steps"][0], psutil.Process(stack.web.popen.pid)
    views = {
        "zoomed to a hundredth": ({"left": 0.7 * last, "right": 0.71 * last}, 300),
        "zoomed to half": ({"left": 0.3 * last, "right": 0.8 * last}, 300),
        "smoothed": ({"smoothing": 0.99}, 1500),
    }
    before = web.memory_info().rss
    with memory_growth({"web": web}) as growth:
        for title, (view, target) in views.items():
            request = partial(http.get, "/curves", params={"runs": run_id, "name": METRIC} | view)
            assert len(request().json()["lines"][0]["x"]) > CHART_POINTS / 2
            yield at_most(
                target, "ms", f"The same {title}", 1000 * interleaved_medians(partial(seconds, request))[0]
            )
    kept = f"({(web.memory_info().rss - before) / 1e6:.0f} MB kept)"
    yield at_most(60, "MB", "The web process's peak growth under those three", growth["web"], note=kept)


def _bytes_on_disk(stack: Stack) -> int:
    """The size of the whole database, with its indexes and the free space that merging leaves."""
    if url := clients.database_url(stack):
        with psycopg.connect(url) as server:
            return int(server.execute("SELECT pg_database_size('rldeck')").fetchall()[0][0])
    with closing(sqlite3.connect(stack.backend.data_folder("web") / "rldeck.sqlite3")) as file:
        return int(
            file.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()[
                0
            ]
        )
