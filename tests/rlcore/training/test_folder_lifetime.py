"""A training folder that several processes share, that is extended, and that keeps only some snapshots."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import rlcore
from rlcore.planning.forks import extended
from rlcore.planning.resolve import resolve
from rlcore.snapshots.reader import SnapshotFile
from rlcore.training import folder_spec, runtime
from rlcore.training.folder import claim
from rlcore.training.folder_layout import read_record, read_spec, seeds_in, snapshots_in
from tests.folders import SPEC, outcome, released_folder, train_in
from tests.training import plan_for, train

SHORT = SPEC | {"steps": 160}


def test_of_specs_that_race_for_a_new_folder_exactly_one_gets_it(tmp_path):
    specs = [SPEC | {"params": SPEC["params"] | {"gamma": gamma}} for gamma in (0.5, 0.6, 0.7, 0.8) * 2]
    together = threading.Barrier(len(specs))

    def settle(spec, resolved):
        together.wait()
        try:
            return folder_spec.settle(tmp_path, spec, resolved).params["gamma"]
        except rlcore.RLCoreError as error:
            return "refused" if "holds another experiment: params.gamma" in str(error) else error

    with ThreadPoolExecutor(len(specs)) as threads:
        results = list(threads.map(settle, specs, list(map(resolve, specs))))
    winner = read_spec(tmp_path).params["gamma"]
    assert results == [winner if spec["params"]["gamma"] == winner else "refused" for spec in specs]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["folder.json", "spec.json"]


def test_a_seed_trains_beside_another_but_not_beside_itself(tmp_path):
    spec = SHORT | {"seeds": [0, 1]}
    with claim(tmp_path, spec, seed=0) as (run,):
        next(reports := run.train())
        train_in(tmp_path, spec, seed=1)
        with pytest.raises(rlcore.RLCoreError, match=r"Another process is training in .*seed-0"):
            train_in(tmp_path, spec, seed=0)
        reports.close()
    assert [list(snapshots_in(tmp_path / name)) for name in ("seed-0", "seed-1")] == [[], [80, 160]]
    with pytest.raises(rlcore.SpecError, match=r"Seed 2 is not among the spec's, \[0, 1\]"):
        train_in(tmp_path, spec, seed=2)


def test_where_a_lock_does_not_hold_the_later_process_takes_the_seed_over(tmp_path):
    with claim(tmp_path / "out", SHORT, seed=0) as (earlier,):
        reports = earlier.train()
        next(report for report in reports if report.step == 96)
        (earlier.path / ".lock").unlink()
        train_in(tmp_path / "out", SHORT, seed=0)
        with pytest.raises(rlcore.RLCoreError, match="has taken over"):
            list(reports)
    assert outcome(earlier.path) == outcome(train_in(tmp_path / "twin", SHORT)[0].path)
    assert (read_record(earlier.path).final_step, read_record(earlier.path).error) == (160, "")


def test_more_steps_and_seeds_extend_it_with_the_first_budgets_schedules_and_intervals(tmp_path):
    schedule = {"learning_rate": "lin_1e-2_to_1e-3"}
    spec = SHORT | {"params": SPEC["params"] | schedule, "snapshots": {}}
    train_in(tmp_path / "out", spec)
    for run in train_in(tmp_path / "out", spec | {"steps": 240, "seeds": [0, 5]}):
        plan = extended(plan_for(spec | {"seeds": [run.plan.seed]}), 240)
        assert outcome(run.path)[0] == train(plan, tmp_path / "twin", save_after=[]).weights
    assert seeds_in(tmp_path / "out") == [0, 5]
    for change, message in [
        ({"steps": 200}, "A budget can only grow: give at least 240"),
        ({"steps": 320, "seeds": [5]}, r"seeds is \[0\] there and \[5\] here"),
        ({"steps": 320, "snapshots": {"every": 32}}, "snapshots.every is 16 there and 32 here"),
    ]:
        with pytest.raises(rlcore.RLCoreError, match=message):
            train_in(tmp_path / "out", spec | change)


def test_an_extension_that_would_learn_nothing_is_refused(tmp_path):
    spec = SHORT | {"params": SPEC["params"] | {"learning_rate": "lin_1e-2"}}
    train_in(tmp_path, spec, killed_at=0)
    with pytest.raises(rlcore.SpecError, match="falls to zero at step 160"):
        train_in(tmp_path, spec | {"steps": 240})


def test_a_run_that_stopped_early_goes_on_only_when_it_is_extended(tmp_path):
    spec = SHORT | {"stopping": {"target_return": 1}}
    assert [train_in(tmp_path, spec)[0].record.final_step for _ in range(2)] == [80, 80]
    train_in(tmp_path, spec | {"steps": 320}, killed_at=176)
    assert train_in(tmp_path, spec | {"steps": 320})[0].record.final_step == 320


@pytest.mark.parametrize(
    ("keep", "while_training", "at_the_end"),
    [("last", [240, 320], [400]), (2, [160, 240, 320], [160, 320, 400]), ("none", [240, 320], [])],
)
def test_it_keeps_what_the_spec_says(tmp_path, keep, while_training, at_the_end):
    spec = SPEC | {"snapshots": {"every": 80, "keep": keep, "keep_best": False}}
    assert list(train_in(tmp_path, spec, killed_at=336)[0].snapshots()) == while_training
    (run,) = train_in(tmp_path, spec)
    rows = (run.path / "metrics.csv").read_bytes()
    assert list(train_in(tmp_path, spec)[0].snapshots()) == at_the_end
    assert (run.path / "metrics.csv").read_bytes() == rows
    if keep == "none":
        with pytest.raises(rlcore.RLCoreError, match="did not keep its last snapshot"):
            train_in(tmp_path, spec | {"steps": 480})


def test_the_best_stays_and_the_python_api_still_has_a_last_to_give(tmp_path):
    (last,) = rlcore.train(SPEC | {"snapshots": {"every": 80, "keep": "none"}}, tmp_path)
    steps, returns = outcome(last.parent)[1]["eval/return"]
    _, best = max(zip(returns, steps, strict=True))
    assert set(snapshots_in(last.parent)) == {best, 400}


def test_the_resume_label_is_recorded_and_approximate_stays(tmp_path, monkeypatch):
    assert train_in(tmp_path, SPEC, killed_at=96)[0].record.resume == ""
    assert train_in(tmp_path, SPEC, killed_at=112)[0].record.resume == "exact"
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr(runtime, "machine", lambda packages: {"instructions": "other"})
        train_in(tmp_path, SPEC, killed_at=112)
    record = read_record(train_in(tmp_path, SPEC)[0].path)
    assert record.resume == "approximate"
    assert "At step 80, instructions changed" in record.approximate[0]


def test_a_released_folder_resumes_and_extends_and_keeps_its_snapshots(tmp_path):
    folder, spec = released_folder(tmp_path)
    for run in train_in(folder, spec | {"steps": 320}):
        assert {80, 320} <= run.snapshots().keys()
        assert SnapshotFile(run.snapshots()[320]).manifest.plan.horizon == 160
        assert outcome(run.path)[1]["eval/return"][0] == [80, 160, 240, 320]
