"""A running rldeck and a browser. One of each serves all the tests of a process."""

import json
import signal
from pathlib import Path
from typing import NamedTuple

import pytest

from rldeck import Client
from tests.rig.chromium import Chromium, watched_page
from tests.rig.processes import wait_for
from tests.rig.stack import Stack
from tests.scheduling import uses_servers
from tests.training import tiny_spec

MAIN_SLOTS = 2

_chromium = Chromium()
_uninterrupted_outcomes = {}


@pytest.fixture(scope="session")
def shared_stack(request):
    stack = Stack(cluster=request.config.getoption("--cluster"))
    yield stack
    stack.close()


@pytest.fixture
def stack(shared_stack):
    """The services, with one idle worker named main. Those that a test ends are restarted afterwards."""
    stack = shared_stack
    if "main" not in stack.workers or not stack.workers["main"].running:
        stack.start_worker("main", MAIN_SLOTS)
    yield stack
    # pytest shows this only for a test that failed.
    print(stack.logs())
    for process in (
        stack.backend.redis,
        getattr(stack.backend, "postgres", None),
        stack.web,
        stack.scheduler,
    ):
        if process and not process.running:
            process.start()
    wait_for(stack.healthy, "the server")
    for sweep in stack.api.get("/sweeps")["items"]:
        stack.api.http.post(f"/sweeps/{sweep['id']}/pause")
    for state in ("queued", "running"):
        for run in stack.api.get("/runs", state=state)["items"]:
            stack.api.http.post(f"/runs/{run['id']}/cancel")
    for name in stack.workers.keys() - {"main"}:
        worker = stack.workers.pop(name)
        worker.popen.send_signal(signal.SIGCONT)
        worker.end(signal.SIGTERM)
    wait_for(lambda: not stack.api.get("/runs", state="running")["count"], "runs to stop")
    expected = ["main"] if stack.workers["main"].running else []
    wait_for(
        lambda: [worker["name"] for worker in stack.api.get("/workers")["items"]] == expected, "workers to go"
    )
    stack.drain("main", False)


@pytest.fixture
def api(stack):
    return stack.api


@pytest.fixture
def deck(stack):
    with Client(stack.url, stack.api.token) as client:
        yield client


class Hold(NamedTuple):
    """Runs of `spec` crawl once each trainer has taken some steps, and so cannot end, until `release`."""

    file: Path

    def spec(self, algorithm="ppo", steps=4800, **rest):
        often = {"snapshots": {"every": 400}, "evaluation": {"every": 4000, "episodes": 2}}
        params = {"train_freq": 8} if algorithm == "dqn" else {"n_epochs": 1, "batch_size": 16}
        return tiny_spec(
            algorithm, "Held-v0", steps, params, env_args={"hold": str(self.file)}, **often | rest
        )

    def after(self, steps):
        self.file.write_text(str(steps))

    def release(self):
        self.file.unlink(missing_ok=True)


@pytest.fixture
def hold(tmp_path):
    hold = Hold(tmp_path / "hold")
    hold.after(1000)
    yield hold
    hold.release()


@pytest.fixture
def uninterrupted(stack):
    """Gives the outcome of an uninterrupted run of a spec from `hold`, trained once for all tests."""

    def uninterrupted(spec):
        unheld = spec | {"env_args": {}}
        if (key := json.dumps(unheld, sort_keys=True)) not in _uninterrupted_outcomes:
            _uninterrupted_outcomes[key] = stack.api.outcome(stack.api.submit(unheld))
        return _uninterrupted_outcomes[key]

    return uninterrupted


@pytest.fixture
def browser():
    return _chromium.browser


@pytest.fixture
def blank_page():
    """A tab with no cookies and nothing cached."""
    with _chromium.new_context() as context, watched_page(context) as page:
        yield page


@pytest.fixture
def page(stack):
    """An empty tab, in which the admin is signed in."""
    with watched_page(_chromium.signed_in(stack)) as page:
        yield page


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    # While Playwright is open an event loop runs on this thread, and Django refuses to use its database.
    if not uses_servers(item.nodeid) or {"db", "transactional_db"} & set(item.fixturenames):
        _chromium.close()


def pytest_sessionfinish():
    _chromium.close()
