import json
import re
import subprocess

import pytest
from playwright.sync_api import expect

from rlcore.spec import text
from tests.rig.browsing import card, drag_across, drawn
from tests.rig.processes import wait_for
from tests.training import tiny_spec, train

pytestmark = pytest.mark.local

HOSTILE = "<a href=//x>=1+1</a><script>window.hit=1</script> ../中文"
RETURN = "episode/return"


def test_the_form_follows_the_algorithm_and_shows_the_same_spec_three_ways(page, stack, api):
    stack.drain("main")
    page.goto(f"{stack.url}/launch")
    page.get_by_role("radio", name=re.compile("^DQN")).check()
    expect(page.get_by_label("Steps", exact=True)).to_have_attribute("placeholder", "50000")
    page.get_by_role("combobox", name="Environment").fill("pendu")
    expect(page.get_by_role("option", name="CartPole-v1")).to_be_hidden()
    page.keyboard.press("Enter")
    expect(page.locator("#algorithm-error")).to_contain_text("dqn cannot train on Pendulum-v1")
    page.get_by_role("radio", name="SAC Recommended").check()
    expect(page.get_by_role("radio", name="DQN", include_hidden=True)).to_have_count(0)
    expect(page.get_by_label("Steps", exact=True)).to_have_attribute("placeholder", "20000")
    expect(page.get_by_label("learning_rate")).to_have_attribute("placeholder", "0.001")
    expect(page.get_by_label("tau")).to_be_hidden()

    page.get_by_label("gamma").fill("1.5")
    expect(page.locator("#params-gamma-error")).to_contain_text("less than or equal to 1")
    expect(page.get_by_label("gamma")).to_be_focused()
    page.get_by_role("button", name="Launch").click()
    expect(page.get_by_label("gamma")).to_be_focused()
    expect(page.get_by_label("gamma")).to_have_value("1.5")

    for label, value in {"gamma": ".9", "learning_rate": "1e-4", "Seeds": "2", "Name": "it's 1e-4"}.items():
        page.get_by_label(label, exact=True).fill(value)
    expect(page.locator("#yaml")).to_contain_text("it's 1e-4")
    from_yaml = api.post("/experiments", text.parse(page.locator("#yaml").text_content().encode(), "yaml"))
    variables = stack.environment("web") | {"RLDECK_TOKEN": api.token, "no_proxy": "127.0.0.1"}
    from_curl = json.loads(
        subprocess.check_output(["sh", "-c", page.locator("#curl").text_content()], env=variables)
    )
    page.get_by_role("button", name="Launch").click()
    page.wait_for_url("**/experiments/*")
    spec = api.get(f"/experiments/{page.url.rpartition('/')[2]}")["spec"]
    assert spec == from_yaml["spec"] == from_curl["spec"]
    assert (spec["params"]["learning_rate"], spec["params"]["gamma"], spec["seeds"]) == (0.0001, 0.9, [0, 1])


@pytest.mark.slow
@pytest.mark.extra("atari")
def test_atari_launches_from_the_form_stops_at_its_target_and_can_go_on(page, stack, api):
    page.goto(f"{stack.url}/launch")
    page.get_by_role("combobox", name="Environment").fill("ALE/Breakout-v5")
    expect(page.locator("#params")).to_contain_text("Preset for Atari")
    page.get_by_text("more that fit this environment").click()
    page.get_by_role("radio", name=re.compile("^A2C")).check()
    expect(page.locator("#params h2")).to_have_text("A2C hyperparameters")
    page.get_by_text("Advanced hyperparameters").click()
    page.get_by_text("resources and more").click()
    typed = {"steps": 40, "params-n_envs": 2, "stopping-target_return": 0, "snapshots-every": 0}
    for name, value in (
        typed | {"evaluation-every": 20, "evaluation-episodes": 1, "evaluation-max_length": 5}
    ).items():
        page.fill(f"#{name}", str(value))
    page.get_by_role("button", name="Launch").click()
    expect(page.locator("#stopped-early")).to_contain_text("Its evaluation reached 0, and the target was 0.")
    run_id = page.url.rpartition("/")[2]
    assert (api.run(run_id)["step"], api.events(run_id)[-1][:25]) == (20, "Stopped early at step 20.")
    page.get_by_role("button", name="Resume", exact=True).click()
    expect(page.locator("#stopped-early")).to_have_count(0)
    assert api.wait(run_id, step=40)["resume"] == "exact"


def test_an_experiments_seeds_grow_together_and_keep_the_readers_zoom(page, stack, api, hold):
    experiment = api.post("/experiments", hold.spec(seeds=[0, 1], name=HOSTILE, tags=[HOSTILE]))
    page.goto(f"{stack.url}/experiments/{experiment['id']}")
    drawn(page, RETURN, "data.filter(trace => /^seed/.test(trace.name) && trace.x.length > 5).length === 2")
    drag_across(page, RETURN, 0.2, 0.6)
    page.wait_for_url("**right=*")
    zoom = drawn(page, RETURN, "layout.xaxis.range")
    page.get_by_role("link", name="seed 1").focus()

    hold.release()
    expect(page.locator("#seeds .state")).to_have_text(["succeeded"] * 2)
    drawn(page, "eval/return", "data.length")
    assert drawn(page, RETURN, "layout.xaxis.range") == pytest.approx(zoom)
    expect(page.get_by_role("link", name="seed 1")).to_be_focused()
    page.reload()
    assert drawn(page, RETURN, "layout.xaxis.range") == pytest.approx(zoom)
    card(page, RETURN).locator(".plot").dblclick()
    lengths = [len(api.curves(run["id"])[RETURN][0]) for run in experiment["runs"]]
    drawn(page, RETURN, "String(data.slice(0, 2).map(trace => trace.x.length)) === String(arg)", lengths)
    expect(page.locator("h1")).to_have_text(HOSTILE)
    assert page.evaluate("window.hit") is None


def test_non_finite_points_are_marked_and_the_cause_is_shown(page, stack, api):
    # The algorithm sees the largest reward that it may be given, and the environment's own is infinite.
    clipped = {"gymnasium.wrappers:ClipReward": {"max_reward": 3e38}}
    run_id = api.submit(tiny_spec(env="Faulty-v0", env_args={"fault": "inf", "at": 20}, wrappers=[clipped]))
    api.wait(run_id, "failed")
    page.goto(f"{stack.url}/runs/{run_id}")
    expect(page.locator("#status")).to_contain_text("The weights turned NaN or infinite")
    assert drawn(page, RETURN, "data[1]?.text") == ["Infinity", "Infinity"]
    expect(page.locator("#status")).to_contain_text("Values that are not finite.")


def test_extend_fork_clone_and_delete_from_a_runs_page(page, stack, api):
    run_id = api.submit(tiny_spec(params={"learning_rate": 1e-3}, seeds=[7], tags=["a", "b"]))
    address = f"{stack.url}/runs/{run_id}"
    page.goto(address)
    page.get_by_role("button", name="Extend", exact=True).click()
    page.get_by_label("New total").fill("1,600")
    page.get_by_role("button", name="Extend and resume").click()
    expect(page.locator("#status")).to_contain_text("1,600 of 1,600 steps")
    expected = api.outcome(run_id)

    page.get_by_role("link", name="Fork").last.click()
    expect(page.get_by_label("net_arch")).to_have_count(0)
    page.get_by_label("Steps", exact=True).fill("100")
    page.get_by_role("button", name="Launch the fork").click()
    expect(page.locator("#steps-error")).to_contain_text("above the snapshot's 160 steps")
    page.get_by_label("Steps", exact=True).fill("1600")
    page.get_by_role("button", name="Launch the fork").click()
    page.wait_for_url("**/runs/*")
    assert api.outcome(page.url.rpartition("/")[2]) == expected

    page.goto(address)
    page.get_by_role("link", name="Clone").click()
    page.get_by_role("button", name="Launch").click()
    page.wait_for_url("**/runs/*")
    spec = api.run(run_id)["spec"]
    # It was never typed, so it follows from the larger budget.
    spec["evaluation"]["every"] = 160
    assert api.run(page.url.rpartition("/")[2])["spec"] == spec

    page.goto(address)
    page.once("dialog", lambda dialog: dialog.accept())
    page.locator("#delete").click()
    expect(page.get_by_role("alert")).to_contain_text("1 run is in the trash")
    assert api.http.get(f"/runs/{run_id}").status_code == 404


def test_uploading_names_damage_and_carries_a_whole_file_on(page, stack, api, tmp_path):
    elsewhere = train(tiny_spec(snapshots={"every": 80}, seeds=[5]), tmp_path)
    (tmp_path / "cut.zip").write_bytes(elsewhere.snapshots[80].read_bytes()[:-100])
    page.goto(f"{stack.url}/snapshots")
    page.get_by_label("Snapshot file").set_input_files(tmp_path / "cut.zip")
    page.get_by_role("button", name="Upload").click()
    expect(page.locator("#file-error")).to_contain_text("cut.zip is damaged")
    page.get_by_label("Snapshot file").set_input_files(elsewhere.snapshots[80])
    page.get_by_role("button", name="Upload").click()
    page.get_by_role("button", name="Launch the fork").click()
    page.wait_for_url("**/runs/*")
    assert api.outcome(page.url.rpartition("/")[2]).weights == elsewhere.weights


def test_the_workers_page_drains_and_reorders_the_queue(page, stack, api, hold):
    first, second = api.submit_seeds(hold.spec(seeds=[0, 1]))
    page.goto(f"{stack.url}/workers")
    expect(page.locator("#workers .worker-run")).to_have_count(2)
    page.get_by_role("button", name="Drain").click()
    expect(page.locator("#workers")).to_contain_text("drained")
    page.locator(f"#priority-{second}").fill("5")
    page.keyboard.press("Enter")
    wait_for(lambda: [run["id"] for run in api.get("/queue")["items"]] == [second, first], "the new order")
    expect(page.locator("#queue tbody tr").first).to_contain_text("seed 1")
    page.get_by_role("button", name="Take runs again").click()
    expect(page.locator("#queue")).to_contain_text("Nothing of your projects is waiting.")


@pytest.mark.slow
def test_the_api_docs_need_no_other_host(page, stack):
    page.goto(f"{stack.url}/api/v1/docs")
    page.get_by_text("Create Experiment").click()
    expect(page.get_by_text('"CartPole-v1"').first).to_be_visible()
