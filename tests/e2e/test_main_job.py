import csv
import hashlib
import io

import pytest
from playwright.sync_api import expect

import rlcore
from tests.rig.api import Listener
from tests.rig.browsing import plot, until
from tests.rig.processes import wait_for

CURVE = f"{plot('episode/return')}?.data?.[0]"


def up_to(last_step, curves):
    return {
        (name, index): (step, value)
        for name, (steps, values) in curves.items()
        for index, (step, value) in enumerate(zip(steps, values, strict=True))
        if step < last_step
    }


@pytest.mark.slow
def test_launch_watch_pause_download_and_resume_in_the_browser(page, stack, api):
    stack.drain("main")
    page.goto(stack.url)
    page.get_by_role("link", name="New experiment").click()
    page.get_by_role("button", name="Launch").click()
    expect(page.locator("#status")).to_contain_text(
        "No. 1 in the queue. Every worker that could run it is draining."
    )
    run_id = page.url.rpartition("/")[2]
    page.evaluate("window.neverReloaded = true")

    stack.drain("main", False)
    seen = until(page, f"{CURVE}?.x.length")
    until(page, f"{CURVE}.x.length > {seen}")
    assert page.evaluate("window.neverReloaded")
    page.get_by_role("button", name="Pause").click()
    expect(page.locator("#status .state")).to_have_text("paused")

    with page.expect_download() as download:
        page.get_by_role("link", name="Download").first.click()
    paused = api.snapshots(run_id)[-1]
    assert download.value.suggested_filename == f"ppo-cartpole-v1-seed-0-step-{api.run(run_id)['step']}.zip"
    assert hashlib.sha256(download.value.path().read_bytes()).hexdigest() == paused["sha256"]
    assert rlcore.load_policy(download.value.path())([0, 0, 0, 0]) in (0, 1)

    page.get_by_role("button", name="Resume").click()
    # Only as far as it takes to show that the pause changed nothing.
    reference = api.submit({"algorithm": "ppo", "env": "CartPole-v1", "steps": 100_000})
    compared_until = min(paused["step"] + 10_000, 100_000)
    wait_for(lambda: api.run(reference)["step"] >= compared_until, "the reference run")
    api.http.post(f"/runs/{reference}/cancel")
    # In stages, as each wait has a time limit and a busy machine is slow.
    for step in (40_000, 70_000):
        wait_for(lambda: api.run(run_id)["step"] >= step, f"step {step}")  # noqa: B023
    expect(page.locator("#status .state")).to_have_text("succeeded")
    outcome = api.outcome(run_id)
    assert up_to(compared_until, outcome.curves) == up_to(compared_until, api.curves(reference))
    assert max(outcome.curves["eval/return"][1]) >= 475
    until(
        page, f"expected => String({CURVE}.y) === String(expected)", arg=outcome.curves["episode/return"][1]
    )
    for fact in ("eager on CPU", "exact", "100%"):
        expect(page.locator("#status")).to_contain_text(fact)
    expect(page.locator("#events")).to_contain_text("Paused by admin.")
    expect(page.locator("#log")).to_contain_text(f"Training from step {paused['step']:,}")


def test_the_same_by_rest_with_a_kill_in_place_of_the_pause(stack, api, hold):
    spec = hold.spec(steps=4000)
    stack.drain("main")
    run_id = api.submit(spec)
    listener = Listener(api, run_id)
    stack.drain("main", False)
    wait_for(lambda: api.snapshots(run_id), "a snapshot")
    (trainer,) = stack.workers["main"].trainers()
    trainer.kill()
    hold.release()
    reference = api.submit(spec)

    outcome = api.outcome(run_id)
    assert outcome == api.outcome(reference)
    assert listener.curves() == outcome.curves
    assert any("id" in event for event in listener.events), "points came through Redis"
    assert [api.run(run_id)[field] for field in ("attempt", "resume", "error")] == [2, "exact", None]
    assert api.run(reference)["resume"] is None
    assert "The trainer was killed (SIGKILL). Retry 1 of 30." in api.events(run_id)
    for snapshot in api.snapshots(run_id):
        assert hashlib.sha256(api.download(snapshot)).hexdigest() == snapshot["sha256"]
    rows = csv.DictReader(io.StringIO(api.http.get(f"/runs/{run_id}/metrics.csv").text))
    assert [float(row["value"]) for row in rows if row["name"] == "episode/return"] == outcome.curves[
        "episode/return"
    ][1]
