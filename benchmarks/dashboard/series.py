"""One long series: taking it in, charting it, returning it, and its size on disk."""

import json
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import Any

import httpx
import numpy as np
import psycopg

from benchmarks.dashboard import clients
from benchmarks.measuring import ROUNDS, in_turn, seconds
from rldeck.tracking.courier import POINTS_PER_REQUEST
from tests.rig.stack import Stack

Figures = Iterator[tuple[str, str]]
Measure = Callable[[Stack, float], Figures]

NAME = "episode/return"
MLFLOWS_LARGEST_BATCH = 1000
CHART = 2000
JSON = {"Content-Type": "application/json"}


def columns(start: int, count: int, seed: int = 0) -> dict[str, list[Any]]:
    """Uneven steps and times, and values that use all 64 bits, which is the worst case for the disk."""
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
        own = columns(start, min(POINTS_PER_REQUEST, count - start), seed)
        http.post(f"/api/v1/runs/{run_id}/metrics", json={"name": NAME} | own)


def _sender(http: httpx.Client, path: str, bodies: list[Any]) -> Callable[[], float]:
    """Each call sends the next fifth, and gives its seconds. Writing the JSON is not timed."""
    texts, size = [json.dumps(body).encode() for body in bodies], len(bodies) // ROUNDS
    fifths = (texts[start : start + size] for start in range(0, len(texts), size))
    return lambda: seconds(lambda: [http.post(path, content=text, headers=JSON) for text in next(fifths)])


def _for_mlflow(run_id: str, own: dict[str, list[Any]]) -> dict[str, Any]:
    points = [
        {"key": NAME, "step": step, "value": value, "timestamp": round(time * 1000)}
        for step, value, time in zip(*own.values(), strict=True)
    ]
    return {"run_id": run_id, "metrics": points}


def one_series(stack: Stack, share: float) -> Figures:
    count = int(200_000 * share)
    with clients.rldeck(stack) as ours, clients.mlflow(stack) as (theirs, _):
        their_id = theirs.post("/runs/create", json={"experiment_id": "0"}).json()["run"]["info"]["run_id"]
        path, other = (f"/api/v1/runs/{new_run(ours)}/metrics" for _ in range(2))
        small, large = (
            [columns(start, size) for start in range(0, count, size)]
            for size in (MLFLOWS_LARGEST_BATCH, min(POINTS_PER_REQUEST, count // ROUNDS))
        )
        *own, peer = in_turn(
            _sender(ours, other, [{"name": NAME} | batch for batch in large]),
            _sender(ours, path, [{"name": NAME} | batch for batch in small]),
            _sender(theirs, "/runs/log-batch", [_for_mlflow(their_id, batch) for batch in small]),
        )
        for batches, took in zip(("`rldeck.track`'s batches", "batches of 1,000"), own, strict=True):
            rates = f"{count / ROUNDS / took:,.0f}/s, MLflow {count / ROUNDS / peer:,.0f}/s"
            yield f"Taking in 200,000 points, in {batches}", f"{peer / took:.0f}x ({rates})"

        charts = (
            partial(ours.get, path, params={"name": NAME, "points": CHART}),
            partial(
                theirs.get,
                "/metrics/get-history-bulk-interval",
                params={"run_ids": their_id, "metric_key": NAME, "max_results": CHART},
            ),
        )
        wholes = (
            partial(ours.get, path, params={"name": NAME}),
            partial(theirs.get, "/metrics/get-history", params={"run_id": their_id, "metric_key": NAME}),
        )
        assert len(wholes[0]().json()["values"]) == len(wholes[1]().json()["metrics"]) == count
        for title, requests in {"A 2,000-point chart of them": charts, "All of them": wholes}.items():
            took, peer = in_turn(*(partial(seconds, request) for request in requests))
            yield title, f"{peer / took:.0f}x ({took * 1000:,.0f} ms, MLflow {peer * 1000:,.0f} ms)"


def long_series(stack: Stack, share: float) -> Figures:
    count = int(10**7 * share)
    with clients.rldeck(stack) as http:
        run_id, before = new_run(http), _bytes_on_disk(stack)
        fill(http, run_id, count)
        path = f"/api/v1/runs/{run_id}/metrics"
        (took,) = in_turn(partial(seconds, partial(http.get, path, params={"name": NAME, "points": CHART})))
        yield "A 2,000-point chart of 10 million points", f"{took * 1000:.0f} ms"
        yield "All 10 million", f"{seconds(partial(http.get, path, params={'name': NAME})):.1f} s"
    yield "Disk per point", f"{(_bytes_on_disk(stack) - before) / count:.1f} bytes"


def _bytes_on_disk(stack: Stack) -> int:
    """The whole database, with its indexes and the free space that merging leaves."""
    if url := clients.database_url(stack):
        with psycopg.connect(url) as server:
            return int(server.execute("SELECT pg_database_size('rldeck')").fetchall()[0][0])
    with closing(sqlite3.connect(stack.backend.data_folder("web") / "rldeck.sqlite3")) as file:
        return int(
            file.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()[
                0
            ]
        )
