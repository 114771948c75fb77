import os
import re
import shutil
import signal
import socket
import stat
import subprocess
import sys
from pathlib import Path

import httpx
import psutil
import pytest
from playwright.sync_api import expect

from tests.rig.api import Api
from tests.rig.browsing import drawn, serious_violations
from tests.rig.processes import Process, alive, base_environment, wait_for
from webapp.core.datafolder import DataFolder


class Up(Process):
    def ready(self):
        def link():
            assert self.running, self.log.read_text()
            return re.search(r"Sign in: +(\S+)", self.log.read_text())

        self.link = wait_for(link, "rldeck up")[1]
        return Api(self.link.partition("/sign-in")[0], (self.data / "token").read_text())


@pytest.fixture
def up(tmp_path, request):
    started, installed = [], request.config.getoption("--installed")
    environment = base_environment()
    if installed:
        del environment["PYTHONPATH"], environment["RLDECK_PLUGINS"]

    def start(*options):
        # Too deep for a socket's path, and with a space.
        data = tmp_path / ("deep " * 25) / "data"
        command = [installed or "rldeck", "up", "--port", 0, "--data", data, *options]
        started.append(Up(command, environment, tmp_path / f"up-{len(started)}.log"))
        started[-1].data = data
        return started[-1]

    yield start
    for process in started:
        process.end(signal.SIGTERM)


# `make test-wheel` runs it too.
@pytest.mark.full
def test_the_main_job_from_an_empty_install(up, blank_page):
    server, page = up("--slots", 1), blank_page
    api = server.ready()
    assert stat.S_IMODE((server.data / "token").stat().st_mode) == 0o600
    page.goto(server.link)
    assert not serious_violations(page)
    page.get_by_role("button", name="Run the example").click()
    drawn(page, "episode/return", "data[0].x.length > 10")
    page.get_by_role("button", name="Pause all").click()
    expect(page.locator("#seeds .state")).to_have_text(["paused"] * 3)
    page.get_by_role("link", name="seed 0").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").first.click()
    run_id = page.url.rpartition("/")[2]
    assert download.value.path().stat().st_size == api.snapshots(run_id)[-1]["size"]
    page.get_by_role("button", name="Resume").click()
    wait_for(lambda: api.run(run_id)["resume"] == "exact", "the run to resume")
    expect(page.locator(".bar")).to_have_css("display", "flex")


@pytest.mark.slow
def test_ctrl_c_saves_and_leaves_nothing_and_the_next_up_carries_on(up, hold):
    first = up()
    api = first.ready()
    run_id = api.submit(hold.spec())
    step = api.wait(run_id, "running", step=1000)["step"]

    second = up()
    assert second.popen.wait() == 1
    assert re.fullmatch(r"rldeck is already up on .*\n", second.log.read_text())

    descendants = first.descendants()
    # A terminal sends it to the whole foreground group.
    os.killpg(first.popen.pid, signal.SIGINT)
    assert first.popen.wait() == 0
    assert not any(map(alive, descendants))
    assert not DataFolder(first.data).redis_socket.parent.exists()

    hold.release()
    again = up()
    token, api = api.token, again.ready()
    assert api.token == token
    assert api.outcome(run_id) == api.outcome(api.submit(hold.spec()))
    assert int(re.findall(r"Training from step ([\d,]+)", api.log(run_id))[1].replace(",", "")) >= step


@pytest.mark.slow
def test_up_restarts_what_dies_and_takes_all_along_when_it_is_killed(up):
    server = up("--no-worker")
    api = server.ready()
    run_id = api.submit({"algorithm": "ppo", "env": "CartPole-v1", "steps": 10})
    wait_for(lambda: "No worker is online" in (api.run(run_id)["reason"] or ""), "the reason")
    for child in psutil.Process(server.popen.pid).children():
        if "rldeck.local.watchdog" not in child.cmdline():
            child.kill()
    wait_for(lambda: server.log.read_text().count("Starting it again") == 3, "three restarts")
    wait_for(lambda: httpx.get(f"{api.url}/healthz", timeout=120, trust_env=False).is_success, "the server")
    descendants = server.descendants()
    server.end(signal.SIGKILL)
    wait_for(lambda: not any(map(alive, descendants)), "its services to stop")


def refusal(tmp_path, *arguments, **variables):
    command = [
        shutil.which("rldeck", path=base_environment()["PATH"]),
        *map(str, arguments),
        "--data",
        tmp_path,
    ]
    result = subprocess.run(
        command, env=base_environment() | variables, capture_output=True, text=True, timeout=120
    )
    assert (result.returncode, result.stderr.count("\n")) == (1, 1), result.stderr
    return result.stderr


def test_a_taken_port_gets_one_line(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert (
            refusal(tmp_path, "up", "--port", port) == f"Port {port} is in use. Choose another with --port.\n"
        )


@pytest.mark.skipif(
    bool(shutil.which("redis-server", path=Path(sys.executable).parent)), reason="conda has it"
)
def test_without_redis_it_prints_the_command_that_installs_it(tmp_path):
    assert re.fullmatch(
        r"rldeck needs redis-server. Install it with: .*install.* redis.*\n", refusal(tmp_path, "up", PATH="")
    )


@pytest.mark.full
def test_a_plugin_that_cannot_be_imported_stops_up_with_its_name(tmp_path):
    assert "RLDECK_PLUGINS names nope" in refusal(tmp_path, "up", "--port", 0, RLDECK_PLUGINS="nope")


def test_a_worker_needs_an_install(tmp_path):
    assert "holds no install" in refusal(tmp_path, "worker")
