import hashlib
import itertools
import urllib.error
import urllib.request

import psutil
import pytest

from tests.rig.processes import wait_for
from tests.training import tiny_spec, train


@pytest.mark.local
def test_nothing_passes_between_runs_on_one_worker(api):
    first, other = tiny_spec(env="Leaky-v0"), tiny_spec("dqn", "Leaky-v0", seeds=[1], resources={"cpus": 2})
    outcomes = [api.outcome(api.submit(spec)) for spec in (first, other, first)]
    assert outcomes[0] == outcomes[2] != outcomes[1]


@pytest.mark.local
def test_a_worker_trains_the_same_run_as_the_library(api, tmp_path):
    spec = tiny_spec("sac", "Pendulum-v1", 400, evaluation={"episodes": 3, "envs": 2, "every": 0})
    outcome, result = api.outcome(api.submit(spec)), train(spec, tmp_path)
    assert (outcome.weights, outcome.curves["eval/return"][1]) == (
        result.weights,
        result.series("eval/return"),
    )
    assert outcome.curves["eval/episodes"] == ([400], [3])


@pytest.mark.slow
def test_a_compiled_run_with_subprocess_environments_pauses_and_resumes_exactly(api, hold):
    spec = hold.spec(execution="compiled", steps=3000)
    run_id = api.submit(
        spec | {"params": spec["params"] | {"subprocess_envs": True}, "evaluation": {"episodes": 0}}
    )
    hold.after(200)
    api.wait(run_id, "running", step=100)
    api.post(f"/runs/{run_id}/pause")
    api.wait(run_id, "paused")
    hold.release()
    api.post(f"/runs/{run_id}/resume")
    assert api.outcome(run_id) == api.outcome(api.submit(spec | {"evaluation": {"episodes": 0}}))
    assert [api.run(run_id)["runtime"]["execution"], api.run(run_id)["resume"]] == ["compiled", "exact"]


@pytest.mark.local
def test_a_resumed_run_keeps_its_progress_and_ends_at_its_budget(stack, api, hold):
    hold.after(3000)
    run_id = api.submit(hold.spec(steps=6000, evaluation={"episodes": 0}))
    api.wait(run_id, "running", step=3000)
    assert api.run(run_id)["seconds_left"] > 0
    api.post(f"/runs/{run_id}/cancel")
    step = api.wait(run_id, "cancelled")["step"]
    assert api.snapshots(run_id)[-1]["step"] == step
    ending = f"run={run_id} attempt=1: Ended: stopped. It was asked to cancel."
    wait_for(lambda: ending in stack.workers["main"].log.read_text(), "the worker's log to give the cause")
    hold.release()
    stack.drain("main")
    assert api.post(f"/runs/{run_id}/resume")["step"] == step
    assert f"<span>{step * 100 // 6000}%</span>" in api.http.get(f"{api.url}/runs/{run_id}").text
    stack.drain("main", False)
    assert api.wait(run_id)["step"] == 6000
    steps = [snapshot["step"] for snapshot in api.snapshots(run_id)]
    assert steps == sorted(set(steps))
    assert steps[-3:] == [5200, 5600, 6000]


def test_extending_equals_a_run_that_had_the_budget_from_the_start(api):
    spec = tiny_spec(params={"learning_rate": 1e-3})
    run_id = api.submit(spec)
    api.wait(run_id)
    assert api.post(f"/runs/{run_id}/resume", {"steps": "4.8e2"})["steps"] == 480
    assert api.outcome(run_id) == api.outcome(api.submit(spec | {"steps": 480}))


def test_a_fork_carries_its_parents_history_and_outlives_it(stack, api):
    parent = api.submit(tiny_spec(steps=800, snapshots={"every": 400}))
    expected, middle = api.outcome(parent), api.snapshots(parent)[0]
    stack.drain("main")
    same, faster = (
        api.post(f"/snapshots/{middle['id']}/fork", body)["runs"][0]["id"]
        for body in ({}, {"params": {"learning_rate": 0.01}, "steps": 800})
    )
    assert api.http.delete(f"/runs/{parent}").status_code == 204
    api.http.delete(f"/trash/{parent}").raise_for_status()
    wait_for(lambda: len(stack.backend.stored(parent)) == 1, "the file that no fork needs to go")
    stack.drain("main", False)
    assert api.outcome(same) == expected
    assert api.outcome(faster).weights != expected.weights
    for fork in (same, faster):
        for place in ("runs", "trash"):
            api.http.delete(f"/{place}/{fork}").raise_for_status()
    wait_for(lambda: not any(map(stack.backend.stored, (parent, same, faster))), "all their files to go")


def test_a_snapshot_from_elsewhere_is_carried_on_exactly(api, tmp_path):
    elsewhere = train(tiny_spec("dqn", steps=400, snapshots={"every": 200}), tmp_path)
    uploaded = api.http.post("/snapshots", files={"file": elsewhere.snapshots[200].read_bytes()}).json()
    run_id = api.post(f"/snapshots/{uploaded['id']}/fork")["runs"][0]["id"]
    assert api.outcome(run_id).weights == elsewhere.weights
    assert api.run(run_id)["resume"] == "exact"


def test_a_download_can_be_fetched_in_ranges(api):
    run_id = api.submit(tiny_spec(name='../中文\n"x"'))
    api.wait(run_id)
    (snapshot,) = api.snapshots(run_id)

    def fetch(**headers):
        return api.http.get(f"/snapshots/{snapshot['id']}/download", headers=headers)

    parts = [fetch(range=f"bytes={wanted}") for wanted in ("0-99", f"100-{snapshot['size'] - 51}", "-50")]
    assert {part.status_code for part in parts} == {206}
    assert hashlib.sha256(b"".join(part.content for part in parts)).hexdigest() == snapshot["sha256"]
    assert parts[0].headers["content-range"] == f"bytes 0-99/{snapshot['size']}"
    assert fetch(range=f"bytes={snapshot['size']}-").status_code == 416
    assert fetch(range="bytes=5-", **{"if-range": '"other"'}).status_code == 200
    assert fetch().headers["content-disposition"].endswith("''%E4%B8%AD%E6%96%87-x-seed-0-step-160.zip")


def test_keeping_only_the_last_snapshot_frees_the_others_files(stack, api):
    run_id = api.submit(tiny_spec(snapshots={"every": 16, "keep": "last"}))
    api.wait(run_id)
    assert [snapshot["step"] for snapshot in api.snapshots(run_id)] == [160]
    wait_for(lambda: stack.backend.stored(run_id) == [f"runs/{run_id}/attempt-1/step-160.zip"], "files to go")


def test_a_stream_resumes_from_its_last_id_and_resets_an_unknown_one(api, hold):
    run_id = api.submit(hold.spec())
    api.wait(run_id, "running", step=1000)

    def with_ids(last_id=None):
        return list(itertools.islice((event for event in api.stream(run_id, last_id) if "id" in event), 6))

    events = with_ids()
    assert with_ids(events[2]["id"])[:3] == events[3:]
    for unknown in ("1.1-1", "nonsense", events[0]["id"].replace("1.", "7.", 1)):
        assert next(api.stream(run_id, unknown))["event"] == "reset"


def test_the_trainers_output_is_kept_and_it_gets_no_secrets(api):
    run_id = api.submit(
        tiny_spec(env="Faulty-v0", env_args={"fault": "chatter", "at": 5}, resources={"cpus": 2})
    )
    api.wait(run_id)
    log = api.log(run_id)
    assert "plain, 中文, <script>alert(1)</script>,  and \ufffd\non stderr\n" in log
    assert "threads: 2" in log
    assert "sees ''" in log
    assert {word for word in log.split() if word.startswith(("RLDECK_", "DJANGO_"))} == {
        "RLDECK_CACHE",
        "RLDECK_PLUGINS",
        "RLDECK_TRAINER_RUN",
    }


def test_an_approximate_resume_says_why(api):
    run_id = api.submit(tiny_spec(env="Unrepeatable-v0"))
    api.wait(run_id)
    api.post(f"/runs/{run_id}/resume", {"steps": 320})
    assert api.wait(run_id)["resume"] == "approximate"
    assert "At step 160, the environment did not repeat" in api.http.get(f"{api.url}/runs/{run_id}").text


def test_oversized_and_malformed_requests_are_refused_at_the_door(api):
    assert api.http.post("/experiments", content=b" " * 2**21).status_code == 413
    assert api.http.post("/experiments", content=iter([b" " * 2**19] * 3)).status_code == 413
    assert api.http.get("/runs/%00").status_code == 400
    with pytest.raises(urllib.error.HTTPError, match="414"):
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{api.url}/?q={'a' * 200_000}")


@pytest.mark.slow
@pytest.mark.parametrize("service", ["worker", "scheduler"])
def test_the_health_checks_pass(stack, service):
    assert stack.manage("alive", service) == ""


@pytest.mark.skipif(not psutil.LINUX, reason="needs /proc")
@pytest.mark.local
def test_neither_the_scheduler_nor_a_workers_main_process_loads_torch(stack):
    # The running scheduler may have validated another test's sweep, which does load it.
    check = "import sys, webapp.scheduler.scheduler; assert 'torch' not in sys.modules"
    stack.manage("shell", "--no-imports", "--command", check)
    for process in (stack.workers["main"], stack.web):
        mapped = [region.path for region in psutil.Process(process.popen.pid).memory_maps()]
        assert any("libtorch" in path for path in mapped) == (process is stack.web)
