import csv
import os

import pytest

import rlcore
from rlcore.algorithms import registry
from rlcore.snapshots.reader import SnapshotFile
from rlcore.training.folder import RunFolder, claim
from tests.training import plan_for, tiny_spec

SPEC = tiny_spec(steps=1120, snapshots={"every": 80})


def outcome(folder):
    (last,) = rlcore.train(SPEC, folder)
    with (folder / "seed-0" / "metrics.csv").open() as file:
        rows = [row[:3] for row in csv.reader(file) if not row[0].startswith("time/")]
    return last.name, SnapshotFile(last).manifest.weights_sha256, rows


@pytest.fixture
def broken_off(tmp_path):
    """A folder whose process died at step 1,072. Its snapshots end with 960 and 1,040."""
    run = RunFolder(tmp_path / "broken", plan_for(SPEC))
    with claim(tmp_path / "broken", SPEC):
        next(report for report in run.train() if report.step == 1072)
    return run


def test_it_carries_on_from_the_latest_snapshot_by_number(broken_off, tmp_path):
    assert next(broken_off.train()).step == 1040
    assert outcome(tmp_path / "broken") == outcome(tmp_path / "unbroken")


def test_a_damaged_snapshot_falls_back_and_says_so(broken_off, tmp_path, caplog):
    os.truncate(broken_off.snapshots()[1040], 500)
    assert outcome(tmp_path / "broken") == outcome(tmp_path / "unbroken")
    assert "step-1040.zip is damaged" in caplog.text
    assert "Falling back to step-960.zip" in caplog.text


def test_with_no_whole_snapshot_nothing_is_trained_or_cut(broken_off, tmp_path):
    for path in broken_off.snapshots().values():
        os.truncate(path, 500)
    before = (broken_off.path / "metrics.csv").read_bytes()
    with pytest.raises(rlcore.SnapshotError, match=r"No snapshot is whole.*step-1040\.zip"):
        rlcore.train(SPEC, tmp_path / "broken")
    assert (broken_off.path / "metrics.csv").read_bytes() == before


def test_another_spec_another_process_and_other_files_are_refused(tmp_path):
    with claim(tmp_path / "out", SPEC), pytest.raises(rlcore.RLCoreError, match="Another process"):
        rlcore.train(SPEC, tmp_path / "out")
    with pytest.raises(rlcore.RLCoreError, match="steps is 1120 there and 16 here"):
        rlcore.train(SPEC | {"steps": 16}, tmp_path / "out")
    with pytest.raises(rlcore.RLCoreError, match="holds other files"):
        rlcore.train(SPEC, tmp_path)


def test_a_folder_that_is_older_than_its_preset_carries_on_as_it_began(tmp_path, monkeypatch):
    spec = SPEC | {"env": "CartPole-v1"}
    with monkeypatch.context() as before:
        before.setattr(registry.find_algorithm("ppo"), "presets", {})
        (reference,) = rlcore.train(spec, tmp_path)
    weights = SnapshotFile(reference).manifest.weights_sha256
    reference.unlink()
    assert SnapshotFile(rlcore.train(spec, tmp_path)[0]).manifest.weights_sha256 == weights
