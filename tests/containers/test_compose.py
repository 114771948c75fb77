"""docker-compose.yml and the docs' commands for it, as they are written, in a clone of the last commit."""

import hashlib
import re
import subprocess
from contextlib import closing, suppress

import httpx
import pytest
from playwright.sync_api import expect

from tests.rig.api import Api
from tests.rig.browsing import launch_watch_pause_and_download
from tests.rig.containers import Engine
from tests.rig.processes import ROOT, free_port, wait_for
from tests.training import tiny_spec

pytestmark = [pytest.mark.containers, pytest.mark.timeout(3600)]
RELEASE_COMMIT = "62e0b42"
LONG = tiny_spec(steps=60_000, snapshots={"every": 20_000}, params={"n_steps": 128, "batch_size": 128})


def documented(page, heading):
    """The shell blocks under a heading."""
    section = (ROOT / "docs/guides" / page).read_text().split(f"## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"```sh\n(.*?)```", section, re.DOTALL)


class Install:
    def __init__(self, engine, folder):
        subprocess.run(["git", "clone", "--quiet", ROOT, folder], check=True)
        self.folder, address = folder, f"127.0.0.1:{free_port()}"
        self.url, self._environment = f"http://{address}", engine.environment
        variables = f"RLDECK_LISTEN={address}\nRLDECK_PUBLIC_URL={self.url}\nRLDECK_EXTRAS=mujoco\n"
        (folder / ".env").write_text(variables)
        # So that the build reaches whatever package index this machine does.
        (folder / "docker-compose.override.yml").write_text("services: {secrets: {build: {network: host}}}")

    def run(self, script):
        result = subprocess.run(
            ["sh", "-ec", script],
            cwd=self.folder,
            env=self._environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
        )
        assert not result.returncode, result.stdout[-3000:]
        return result.stdout

    def api(self):
        return Api(self.url, self.run("docker compose exec web cat /data/token"))

    def answers(self):
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/healthz", trust_env=False).is_success

    def close(self):
        print(self.run("docker compose logs --tail 30"))
        self.run("docker compose down --volumes --timeout 1")


@pytest.fixture(scope="module")
def engine():
    with closing(Engine(ROOT / ".tools" / "podman")) as engine:
        yield engine


@pytest.fixture
def install(engine, tmp_path):
    with closing(Install(engine, tmp_path / "rldeck")) as install:
        yield install


def test_the_gpu_worker_takes_the_place_of_the_other(install):
    def workers(options):
        return [
            name
            for name in install.run(f"docker compose {options} config --services").split()
            if "worker" in name
        ]

    assert (workers(""), workers("--profile gpu")) == (["worker"], ["gpu-worker"])


def test_the_main_job_a_restart_a_video_and_a_restore(install, blank_page):
    page = blank_page
    (start,) = documented("deploy.md", "Start it with Docker Compose")
    (link,) = re.findall(r"http://\S+/sign-in/\S+", install.run(start))
    assert "nvidia-cu" not in install.run("docker compose exec web pip freeze")
    api = install.api()

    page.goto(link)
    launch_watch_pause_and_download(page, api)
    page.get_by_role("button", name="Resume").click()
    expect(page.locator("#status .state")).to_have_text("succeeded")
    expect(page.locator("#status")).to_contain_text("exact")
    page.goto("about:blank")

    compiled = LONG | {"execution": "compiled"}
    restarted = api.submit(compiled)
    api.wait(restarted, "running", step=1000)
    install.run("docker compose restart worker")
    outcome = api.outcome(restarted)
    assert (api.run(restarted)["attempt"], api.run(restarted)["resume"]) == (2, "exact")
    assert outcome == api.outcome(api.submit(compiled))

    hopper = api.wait(api.submit(tiny_spec(env="Hopper-v5")))["id"]
    video = api.post(f"/snapshots/{api.snapshots(hopper)[-1]['id']}/video", {})
    ended = wait_for(
        lambda: (now := api.get(f"/playbacks/{video['id']}"))["state"] in ("succeeded", "failed") and now,
        "the video",
    )
    assert ended["state"] == "succeeded", ended
    assert len(api.http.get(f"/playbacks/{video['id']}/video").raise_for_status().content) > 1000

    back_up, restore = documented("operations.md", "Back up and restore under Docker Compose")
    install.run(back_up)
    install.run("docker compose down --volumes")
    install.run(restore)
    assert api.outcome(restarted) == outcome
    last = api.snapshots(restarted)[-1]
    assert hashlib.sha256(api.download(last)).hexdigest() == last["sha256"]
    install.run("docker compose exec web rldeck doctor")


def test_an_upgrade_from_the_release_keeps_finished_and_running_runs(install):
    install.run(f"git reset --hard {RELEASE_COMMIT}; docker compose up -d --build")
    api = install.api()
    wait_for(install.answers, "the server")
    old = {"algorithm": "ppo", "env": "CartPole-v1", "execution": "eager"}
    finished = api.submit(old | {"steps": 2000})
    outcome = api.outcome(finished)
    running = api.submit(old | {"steps": 100_000})
    step = api.wait(running, "running", step=1000)["step"]

    (upgrade,) = documented("deploy.md", "Upgrade")
    install.run(upgrade)
    assert "backup/manifest.json" in install.run("tar -tf before.tar")
    assert api.outcome(finished) == outcome
    assert api.wait(running)["attempt"] == 2
    assert api.snapshots(running)[0]["step"] >= step
    assert "rlcore revision changed from 3" in " ".join(api.events(running))
