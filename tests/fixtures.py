"""A running rldeck and a browser. One of each serves all the tests of a process."""

import os
import shutil
import signal
from pathlib import Path
from typing import NamedTuple

import pytest
from playwright.sync_api import expect, sync_playwright

from rldeck import Client
from tests.rig.processes import PATIENCE_SECONDS, wait_for
from tests.rig.stack import Stack
from tests.training import tiny_spec

MAIN_SLOTS = 2
BROWSERS = ("chromium", "chromium-browser", "google-chrome")


@pytest.fixture(scope="session")
def shared_stack(request):
    stack = Stack(cluster=request.config.getoption("--cluster"))
    yield stack
    stack.close()


@pytest.fixture
def stack(shared_stack):
    """With one idle worker, named main. Whatever a test breaks is mended afterwards."""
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

    def spec(self, algorithm="ppo", steps=8000, **rest):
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


@pytest.fixture(scope="module")
def browser():
    program = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, BROWSERS)), None)
    expect.set_options(timeout=PATIENCE_SECONDS * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-background-networking"])


@pytest.fixture
def blank_page(browser):
    """It fails its test on a console error, or on a request to any other host."""
    faults = []
    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        context.set_default_timeout(PATIENCE_SECONDS * 1000)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        # The browser also logs the status with which a form's faults come back.
        page.on(
            "console",
            lambda said: said.type != "error" or "status of 422" in said.text or faults.append(said),
        )
        page.on(
            "request",
            lambda sent: (
                "//127.0.0.1:" in sent.url or not sent.url.startswith("http") or faults.append(sent.url)
            ),
        )
        yield page
    assert not faults


@pytest.fixture
def page(blank_page, stack):
    blank_page.goto(stack.manage("signin"))
    return blank_page
