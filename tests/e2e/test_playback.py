"""Evaluations, videos and ONNX files of snapshots, made by a real worker."""

import io

import av
import numpy as np
import onnxruntime
import pytest
from playwright.sync_api import expect

from tests.rig.browsing import until
from tests.rig.processes import wait_for
from tests.training import tiny_spec

VIDEO = "document.querySelector('video')"


def finished_playbacks(api, run_id, count):
    def ended():
        items = api.get(f"/runs/{run_id}/playbacks")["items"]
        return items if sum(item["state"] in ("succeeded", "failed") for item in items) == count else None

    return wait_for(ended, "the playbacks to end")


def test_videos_leave_training_alone_and_show_the_episode_that_they_score(api):
    plain, with_videos = api.submit(tiny_spec()), api.submit(tiny_spec(videos={"every": 80}))
    assert api.outcome(with_videos) == api.outcome(plain)
    videos = finished_playbacks(api, with_videos, 2)
    assert [video["step"] for video in videos] == [80, 160]
    content = api.http.get(f"/playbacks/{videos[0]['id']}/video").content
    frames = [frame.to_ndarray(format="gray") for frame in av.open(io.BytesIO(content)).decode()]
    assert [len(frames)] == videos[0]["returns"]
    assert (frames[0].shape, np.array_equal(frames[0], frames[-1])) == ((400, 600), False)


def test_an_evaluation_plays_exactly_its_episodes_and_repeats_the_runs_last_one(api):
    run_id = api.submit(tiny_spec(evaluation={"episodes": 6}))
    last_return = api.wait(run_id)["eval_return"]
    for body in ({}, {"episodes": 13, "seed": 5}):
        api.post(f"/snapshots/{api.snapshots(run_id)[-1]['id']}/evaluate", body)
    repeated, fresh = finished_playbacks(api, run_id, 2)
    assert (np.mean(repeated["returns"]), len(fresh["returns"])) == (pytest.approx(last_return), 13)


@pytest.mark.slow
def test_watch_evaluate_and_export_an_agent_in_the_browser(page, stack, api):
    run_id = api.submit(tiny_spec(snapshots={"every": 80, "keep": "all"}))
    api.wait(run_id)
    page.goto(f"{stack.url}/runs/{run_id}")
    for row, label in [("80", "Step 80"), ("160", "Step 160")]:
        page.locator("#snapshots").get_by_role("row", name=row).filter(
            has=page.get_by_role("rowheader", name=row)
        ).get_by_role("button", name="Record video").click()
        expect(page.locator("#video-label")).to_contain_text(label)
    newest = page.evaluate(f"{VIDEO}.src")
    page.get_by_role("slider", name="Training step").press("ArrowLeft")
    expect(page.locator("#video-label")).to_contain_text("Step 80")
    page.evaluate(f"{VIDEO}.play()")
    until(page, f"newest => {VIDEO}.currentTime > 0 && {VIDEO}.src !== newest", arg=newest)

    page.get_by_role("link", name="More").first.click()
    page.get_by_label("Episodes", exact=True).fill("7")
    page.get_by_role("button", name="Evaluate").click()
    expect(page.get_by_role("row", name="7 episodes")).to_contain_text("mean return")
    with page.expect_download() as download:
        page.get_by_role("link", name="Policy as ONNX").click()
    session = onnxruntime.InferenceSession(download.value.path())
    assert session.run(None, {"observation": np.zeros((1, 4), np.float32)})[0][0] in (0, 1)


@pytest.mark.local
@pytest.mark.parametrize(
    ("env", "cause"),
    [
        ("Counting-v0", "has no rgb_array among its render_modes"),
        ("Screenless-v0", "cannot render. The process crashed with SIGABRT"),
    ],
)
def test_what_cannot_render_says_so_and_training_goes_on(page, stack, api, env, cause):
    run_id = api.submit(tiny_spec(env=env, videos={"every": 80}))
    page.goto(f"{stack.url}/runs/{run_id}")
    expect(page.locator("#outcomes tbody tr").first).to_contain_text(cause)
    assert api.wait(run_id)["attempt"] == 1


@pytest.mark.local
def test_a_run_is_scored_by_success_and_evaluated_later_on_another_level(deck):
    evaluation = {"score": "success", "every": 80, "episodes": 8}
    spec = tiny_spec(
        env="Informative-v0", evaluation=evaluation, snapshots={"every": 80}, log_info={"height": "max"}
    )
    (run,) = deck.wait(deck.submit(spec))
    snapshots = deck.snapshots(run)
    assert [snapshot.score for snapshot in snapshots] == list(deck.metric(run, "eval/success").values)
    playback = deck.evaluate(snapshots[-1], env_args={"level": 100})
    assert set(playback.returns) == {300, 303}
    assert playback.metrics == {"success": run.eval_success, "height": 3}
