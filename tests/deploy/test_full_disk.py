"""The data folder on a small file system that really fills."""

import contextlib
import os
import subprocess
from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.rig.backends import Local
from tests.rig.chromium import watched_page
from tests.rig.processes import wait_for
from tests.rig.stack import Stack
from tests.training import tiny_spec

pytestmark = [pytest.mark.deploy, pytest.mark.skipif(os.geteuid(), reason="needs root, to mount")]


class SmallDisk(Local):
    def __init__(self, folder):
        super().__init__(folder)
        self.disk = folder / "data"
        self.disk.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=200m", "small", self.disk], check=True)

    def fill(self):
        with (self.disk / "filler").open("ab", buffering=0) as file, contextlib.suppress(OSError):
            while True:
                file.write(bytes(2**20))

    def close(self):
        super().close()
        subprocess.run(["umount", "--lazy", self.disk], check=True)


@pytest.fixture
def small():
    with closing(Stack(backend=SmallDisk)) as stack:
        stack.start_worker("main", 1)
        wait_for((stack.backend.disk / "reserve").exists, "the reserve")
        yield stack
        print(stack.logs())


def test_runs_wait_and_say_why_and_then_end_as_if_nothing_had_happened(small, hold):
    api = small.api
    running = api.submit(hold.spec())
    api.wait(running, "running", step=1000)
    queued = api.submit_seeds(tiny_spec(seeds=[0, 1, 2]))
    small.backend.fill()
    hold.release()
    wait_for(
        lambda: all(
            "is full. It starts once 64 MB" in (api.run(run_id)["reason"] or "")
            for run_id in (running, *queued)
        ),
        "every run to wait for disk space",
    )
    (small.backend.disk / "filler").unlink()
    assert api.outcome(running) == api.outcome(api.submit(hold.spec()))
    assert [api.wait(run_id)["attempt"] for run_id in queued] == [1, 1, 1]


def test_with_no_byte_free_a_snapshot_is_deleted_from_its_page(small, browser):
    api = small.api
    run_id = api.wait(api.submit(tiny_spec(snapshots={"every": 80})))["id"]
    snapshot, stored = api.snapshots(run_id)[0], small.backend.stored(run_id)
    link = small.manage("signin")

    def uses_up_the_database():
        small.backend.fill()
        body = {"name": "loss", "steps": list(range(500)), "values": [hash(str(n)) for n in range(500)]}
        reply = api.http.post(f"/runs/{tracked}/metrics", json=body)
        return reply.status_code == 503 and reply.json()["detail"]

    # It would spend part of the reserve on these points.
    small.scheduler.end()
    tracked = api.post("/runs", {"name": "tracked"})["id"]
    refusal = next(filter(None, (uses_up_the_database() for _ in range(5000))))
    assert refusal.startswith("The server's disk is full.")
    with browser.new_context() as context, watched_page(context) as page:
        page.goto(link)
        page.goto(f"{small.url}/snapshots/{snapshot['id']}")
        small.backend.fill()
        page.reload()
        expect(page.get_by_text("The server's disk is full, so runs wait.")).to_be_visible()
        page.once("dialog", lambda dialog: dialog.accept())
        page.get_by_role("button", name="Delete").click()
        expect(page).not_to_have_url(f"{small.url}/snapshots/{snapshot['id']}")
    small.scheduler.start()
    wait_for(lambda: len(small.backend.stored(run_id)) == len(stored) - 1, "its file to go")
