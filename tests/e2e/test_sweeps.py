"""Sweeps with real training, and their page."""

import pytest
from playwright.sync_api import expect

from tests.rig.browsing import drawn, serious_violations
from tests.rig.processes import wait_for
from tests.training import tiny_spec


@pytest.mark.slow
def test_a_sweep_survives_a_restart_of_everything_and_its_stopped_trial_carries_on_exactly(
    stack, deck, api, hold
):
    hold.after(100)
    spec = hold.spec(steps=1600, evaluation={"every": 400, "episodes": 2})
    search = {"space": {"learning_rate": [1e-2, 1e-3, 1e-4]}, "halving": {"first": 800}}
    sweep = deck.submit_sweep(spec | {"sweep": search})
    wait_for(lambda: deck.runs("state:running step>50"), "a trial to train")
    processes = [stack.workers["main"], stack.scheduler, stack.web, stack.backend.redis]
    for process in processes:
        process.destroy()
    hold.release()
    for process in reversed(processes[1:]):
        process.start()
    stack.start_worker("main", 2)

    ended = deck.wait_for_sweep(sweep)
    assert [(trial.state, trial.step) for trial in ended.trials] == [
        ("complete", 1600),
        *[("stopped", 800)] * 2,
    ]
    (stopped,) = deck.runs(experiment=ended.trials[-1].experiment)
    assert (stopped.state, stopped.step) == ("paused", 800)
    assert ended.trials[-1].score == deck.metric(stopped, "eval/return").values[-1]
    deck.resume(stopped)
    assert api.outcome(stopped.id) == api.outcome(api.submit(stopped.spec))


@pytest.mark.local
def test_a_population_of_own_code_shows_its_lineage(page, deck, api):
    spec = tiny_spec(steps=96, evaluation={"episodes": 2}, wrappers=["gymnasium.wrappers:OrderEnforcing"])
    space = {"learning_rate": {"low": 1e-4, "high": 1e-1, "log": True}}
    search = {"method": "pbt", "trials": 2, "population": {"every": 32}, "space": space}
    page.goto(f"{api.url}/sweeps/{deck.submit_sweep(spec | {'sweep': search}).id}")
    expect(page.locator("#status .state").first).to_have_text("finished")
    expect(page.locator("#leaderboard").get_by_text("from #")).to_have_count(2)
    expect(page.locator("#schedule tbody tr").first).to_be_visible()
    assert drawn(page, "progress", "data.length === 4 && data.every((trace) => trace.x.length)")


@pytest.mark.local
def test_a_sweep_is_launched_steered_and_confirmed_in_the_browser(stack, page, api):
    stack.drain("main")
    page.goto(f"{api.url}/sweeps")
    page.get_by_role("link", name="New sweep").click()
    page.fill("#name", "<b>sweep</b>")
    page.fill("#steps", "512")
    page.fill("#sweep-space", "gamma: {low: 0.5, high: 1.5}\nn_epochs: [1, 2]")
    page.fill("#sweep-trials", "6")
    expect(page.locator("#sweep-space-error")).to_contain_text("less than or equal to 1")
    page.fill("#sweep-space", "gamma: {low: 0.5, high: 1}\nn_epochs: [1, 2]")
    page.fill("#sweep-halving-first", "256")
    expect(page.locator("#size")).to_contain_text("6 trials, 6 runs, 2,048 steps.")
    page.get_by_role("button", name="Launch").click()
    expect(page.locator("h1")).to_have_text("<b>sweep</b>")

    state = page.locator("#status .state").first
    page.get_by_role("button", name="Pause").click()
    expect(state).to_have_text("paused")
    page.get_by_role("button", name="Edit").click()
    page.fill("#concurrency", "3")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("alert")).to_have_text("Saved.")
    page.get_by_role("button", name="Extend", exact=True).click()
    page.fill("#trials", "8")
    page.get_by_role("button", name="Extend the sweep").click()
    expect(page.locator("#status")).to_contain_text("8 trials, 3 at once")
    stack.drain("main", False)
    page.get_by_role("button", name="Resume").click()
    expect(state).to_have_text("finished")
    assert drawn(page, "coordinates", "data.length === 8 && data.every((trace) => trace.y.length === 3)")
    assert drawn(page, "importance", "data[0]?.x.length === 2")

    page.get_by_role("button", name="Confirm the best").click()
    page.fill("#seeds", "2")
    page.get_by_role("button", name="Launch").click()
    expect(page.locator("#status .success")).to_contain_text("on 2 fresh seeds, at step 512: IQM")
    assert not serious_violations(page)
