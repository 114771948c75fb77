"""Benchmarks at a lab's size after five years: the workspace, an idle scheduler, and actions on many runs."""

import re
import subprocess
import sys
import time
from functools import partial

import httpx
import psutil

from benchmarks.dashboard import clients
from benchmarks.dashboard.results import Measurement, Measurements, at_most
from benchmarks.dashboard.series import METRIC
from benchmarks.measuring import interleaved_medians, seconds
from tests.rig.browsing import drawn
from tests.rig.processes import wait_for
from tests.rig.stack import Stack

# Four in five pass it.
FILTER = "state:succeeded eval/return>100"
IDLE_SECONDS = 30
CHOSEN_EXPERIMENTS, SEEDS = 5, 1000


def lab(stack: Stack, scale: float) -> Measurements:
    yield from _at_size(stack, 100_000, target_ms=300)


def large_lab(stack: Stack, scale: float) -> Measurements:
    if clients.database_url(stack):
        yield from _at_size(stack, 1_000_000, target_ms=1000)


def _at_size(stack: Stack, count: int, target_ms: float) -> Measurements:
    stack.scheduler.end()
    fill = [sys.executable, "-m", f"{__package__}.fill_lab", str(count)]
    subprocess.run(fill, env=stack.environment("web"), check=True)
    clients.vacuum_analyze(clients.database_url(stack))
    stack.scheduler.start()
    with clients.rldeck(stack) as http:
        measurements = [
            *_lists(http, target_ms),
            _first_chart(stack),
            _idle(stack),
            *_bulk_actions(stack, http),
        ]
    yield from (one._replace(title=f"{count:,} runs: {one.title}") for one in measurements)


def _lists(http: httpx.Client, target_ms: float) -> Measurements:
    by_result = {"filter": FILTER, "sort": "-eval/return"}
    queries = {
        "the workspace's first screen": {},
        "filtered and sorted by a metric, where many tie for the best": by_result,
        "the same with no ties": by_result | {"sort": f"-{METRIC}"},
        "the same in one project of 20": by_result | {"project": "project 3"},
    }
    for title, query in queries.items():
        request = partial(http.get, "/", params=query)
        assert request().text.count('role="switch"') == 30
        yield at_most(target_ms, "ms", title, 1000 * interleaved_medians(partial(seconds, request))[0])
    for title, path in {
        "the table of runs": "/runs",
        "a search that finds nothing": "/search?text=zzz",
    }.items():
        (elapsed,) = interleaved_medians(partial(seconds, partial(http.get, path)))
        yield Measurement(title, f"{1000 * elapsed:,.0f} ms")


def _first_chart(stack: Stack) -> Measurement:
    with clients.browser(stack) as page:
        (elapsed,) = interleaved_medians(
            partial(seconds, lambda: (page.goto(stack.url), drawn(page, METRIC, "data.length")))
        )
    return Measurement("until a browser has drawn the workspace's first chart", f"{elapsed:.1f} s")


def _idle(stack: Stack) -> Measurement:
    scheduler = psutil.Process(stack.scheduler.popen.pid)
    before = sum(scheduler.cpu_times()[:2])
    time.sleep(IDLE_SECONDS)
    return at_most(
        2,
        "%",
        "an idle scheduler, of one core",
        100 * (sum(scheduler.cpu_times()[:2]) - before) / IDLE_SECONDS,
        1,
    )


def _bulk_actions(stack: Stack, http: httpx.Client) -> Measurements:
    spec = {"algorithm": "ppo", "env": "CartPole-v1", "steps": 1000, "seeds": list(range(SEEDS))}
    made = [http.post("/api/v1/experiments", json=spec).json()["id"] for _ in range(CHOSEN_EXPERIMENTS)]
    with clients.signed_in(stack) as session:
        yield from _cancel_and_delete(session, made)


def _cancel_and_delete(http: httpx.Client, made: list[str]) -> Measurements:
    total = f"{CHOSEN_EXPERIMENTS * SEEDS:,}"
    token = re.findall(r'csrfmiddlewaretoken" value="(\w+)', http.get("/account").text)[0]
    as_a_form = {"X-Form": "1", "X-CSRFToken": token}
    for action, doing, done in (("cancel", "cancelling", "Cancelled"), ("delete", "deleting", "Deleted")):
        started = time.perf_counter()
        http.post(f"/chosen/{action}", data={"experiments": ",".join(made)}, headers=as_a_form)
        # The page that the form leads to, which shows the progress.
        page = partial(http.get, "/runs", params={"q": f"experiment:{','.join(made)}"})
        assert re.search(rf"{done} [\d,]+ of {total} runs so far", page().text)
        answered = time.perf_counter() - started
        wait_for(partial(_shows, http, f"{done} {total} of {total} runs."), doing, 600)
        note = f"(done in {time.perf_counter() - started:.0f} s)"
        yield at_most(1, "s", f"{doing} {total}, until the page shows progress", answered, 2, note)


def _shows(http: httpx.Client, text: str) -> bool:
    # As often as a page would ask.
    time.sleep(1)
    return text in http.get("/runs", params={"q": "state:failed"}).text
