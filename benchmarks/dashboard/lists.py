"""Benchmarks with many runs: the first page of the run list, and a comparison of a hundred."""

import subprocess
import sys
from functools import partial
from urllib.parse import urlencode

from benchmarks.dashboard import clients
from benchmarks.dashboard.results import Measurement, Measurements, at_most
from benchmarks.dashboard.series import METRIC, fill, new_run
from benchmarks.measuring import interleaved_medians, seconds
from benchmarks.training.runner import PEERS_BIN, ROOT
from tests.rig.browsing import drawn
from tests.rig.stack import Stack

SEEDS = 10


def first_page(stack: Stack, scale: float) -> Measurements:
    count = int(10_000 * scale)
    stack.scheduler.end()
    with clients.rldeck(stack) as ours, clients.mlflow(stack) as (theirs, their_database):
        for index in range(count // SEEDS):
            params = {"gamma": 0.9 + index % 10 / 100, "learning_rate": (index + 1) / 10**6}
            spec = {"algorithm": "ppo", "env": "CartPole-v1", "seeds": list(range(SEEDS)), "params": params}
            ours.post("/api/v1/experiments", json=spec | {"steps": 100_000})
        subprocess.run(
            [sys.executable, "-m", f"{__package__}.finish_runs"], env=stack.environment("web"), check=True
        )
        fill_command = [
            str(PEERS_BIN / "python"),
            "-m",
            f"{__package__}.fill_mlflow",
            their_database,
            str(count),
        ]
        subprocess.run(
            fill_command, cwd=ROOT, env=stack.environment("web") | clients.MLFLOW_VARIABLES, check=True
        )

        if url := clients.database_url(stack):
            clients.vacuum_analyze(url)
            clients.vacuum_analyze(their_database.replace("+psycopg2", ""))

        # Four in five pass the filter.
        query = {"q": "state:succeeded eval/return>100", "order": "-eval/return"}
        search = {
            "experiment_ids": ["0"],
            "filter": "attributes.status = 'FINISHED' AND metrics.`eval/return` > 100",
            "order_by": ["metrics.`eval/return` DESC"],
            "max_results": 50,
        }
        requests = {
            "The first page of 10,000 runs, filtered and sorted by a metric": partial(
                ours.get, "/runs", params=query
            ),
            "The same, not grouped by experiment": partial(
                ours.get, "/runs", params=query | {"group": "none"}
            ),
            "The same from the API": partial(ours.get, "/api/v1/runs", params=query | {"limit": "50"}),
            "The same from MLflow's API": partial(theirs.post, "/runs/search", json=search),
        }
        *_, our_reply, their_reply = (request() for request in requests.values())
        assert len(our_reply.json()["items"]) == len(their_reply.json()["runs"]) == 50
        times = interleaved_medians(*(partial(seconds, request) for request in requests.values()))
    *our_rows, (their_title, their_time) = zip(requests, times, strict=True)
    yield from (at_most(200, "ms", title, elapsed * 1000) for title, elapsed in our_rows)
    yield Measurement(their_title, f"{their_time * 1000:.0f} ms")


def comparison(stack: Stack, scale: float) -> Measurements:
    with clients.rldeck(stack) as http:
        for index in range(100):
            run_id = new_run(
                http, experiment=f"method {index // SEEDS}", seed=index % SEEDS, env="CartPole-v1"
            )
            fill(http, run_id, int(100_000 * scale), seed=index)
            http.post(f"/api/v1/runs/{run_id}/finish", json={})

    with clients.browser(stack) as page:

        def uncached(show: str, curves: str) -> float:
            # Restarted, since the web process caches a finished run's curve.
            stack.web.end()
            stack.web.start()
            page.goto(f"{stack.url}/workers")
            address = f"{stack.url}/compare?{urlencode({'q': 'state:succeeded', 'show': show})}"
            return seconds(lambda: (page.goto(address), drawn(page, METRIC, curves)))

        times = interleaved_medians(
            partial(uncached, "groups", "data.filter((trace) => trace.fill).length === 10"),
            partial(uncached, "seeds", "data.length === 100"),
        )
    yield at_most(
        1.5, "s", "100 runs of 100,000 points drawn as 10 bands, from a new web process", times[0], 1
    )
    yield at_most(2, "s", "The same as 100 lines", times[1], 1)
