"""Snapshots with a large replay buffer: compressed, written in the background, and thinned."""

import json
import os
import signal
import tracemalloc
import zipfile
from hashlib import sha256
from pathlib import Path

import numpy as np
import pytest
import zstandard

import rlcore
from rlcore.algorithms.common.experience_replay import BUFFER
from rlcore.planning.disk import disk_needs
from rlcore.planning.resolve import resolve
from rlcore.snapshots import background
from rlcore.snapshots.reader import SnapshotFile
from rlcore.training.loop import Training
from tests.training import plan_for, tiny_spec, train

pytestmark = pytest.mark.usefixtures("trusted")


def wide(steps=1600, **snapshots):
    params = {"buffer_size": 1100, "net_arch": [2], "train_freq": 50, "learning_starts": 50, "n_envs": 1}
    return tiny_spec("dqn", "tests.batched_envs:Broad", steps, params, snapshots={"every": 400} | snapshots)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """By step. The first two hold under 100 MB."""
    folder = tmp_path_factory.mktemp("wide")
    rlcore.train(wide(2000), folder)
    return {step: folder / "seed-0" / f"step-{step}.zip" for step in range(400, 2001, 400)}


def test_older_ones_drop_a_large_buffer_and_keep_all_else(saved):
    files = {step: SnapshotFile(path) for step, path in saved.items()}
    assert [step for step, file in files.items() if file.manifest.thinned] == [1200]
    files[1200].verify()
    assert files[1200].manifest.sections.keys() == files[1600].manifest.sections.keys() - {"replay"}
    assert len(rlcore.evaluate(saved[1200], episodes=2, trust_code=True)) == 2


def test_it_is_compressed_beyond_the_limit_for_zip_files_and_still_opens(saved):
    file = SnapshotFile(saved[2000])
    file.verify()
    assert file.manifest.replay_bytes > 10**8 > 50 * saved[2000].stat().st_size


def test_one_that_was_written_while_training_went_on_resumes_exactly_with_no_second_copy(saved, tmp_path):
    file = SnapshotFile(saved[1600])
    tracemalloc.start()
    with Training(file.manifest.plan, file):
        # The untouched pages of the empty buffer count here, though they are no memory.
        peak = tracemalloc.get_traced_memory()[1] - file.manifest.replay_bytes
    tracemalloc.stop()
    assert peak < file.manifest.replay_bytes + 64 * 2**20
    resumed = train(file.manifest.plan, tmp_path, saved[1600], save_after=[])
    assert (resumed.weights, resumed.approximate) == (SnapshotFile(saved[2000]).manifest.weights_sha256, [])


def test_a_thinned_one_refills_its_buffer_before_it_learns_and_says_so(saved):
    file = SnapshotFile(saved[1200])
    with Training(file.manifest.plan, file) as training:
        report = next(training.run())
        replay = training.agent.state.state_dict()["replay"]
    assert (replay["size"], replay[BUFFER]["added"]) == (1100, 1100 + report.step - 1200)
    assert report.step <= 1250
    assert not [point for point in report.points if point.name == "episode/return" and point.step <= 1200]
    (reason,) = training.approximate
    assert "refilled it with 1,100 transitions" in reason


@pytest.mark.parametrize(
    ("snapshots", "policy"),
    [({}, "newest"), ({"keep": 3}, "newest"), ({"keep": "all"}, "all"), ({"replay": "all"}, "all")],
)
def test_thinning_is_the_default_unless_keep_all_is_written_out(snapshots, policy):
    spec = resolve(wide(**snapshots))
    assert spec.snapshots.replay == policy == resolve(spec.model_dump()).snapshots.replay
    assert resolve(tiny_spec("dqn", snapshots=snapshots | {"replay": None})).snapshots.replay is None


def test_the_estimate_of_disk_covers_the_files_before_compression(saved):
    def unpacked(path):
        with zipfile.ZipFile(path) as archive:
            sizes = SnapshotFile(path).manifest.unpacked_sizes
            return sum(sizes.get(member.filename, member.file_size) for member in archive.infolist())

    total = sum(map(unpacked, saved.values()))
    assert 0.8 * total < disk_needs(resolve(wide(2000))).at_most < 1.3 * total


def begin_saving(training, path, saves):
    next(report for report in training.run() if report.step >= 600)
    training.save_soon(path, lambda: saves.append(path))


def test_training_goes_on_while_it_is_written_and_a_killed_writer_is_named(tmp_path, monkeypatch):
    saves = []
    monkeypatch.setattr(background, "write_contents", lambda *_: signal.pause())
    with Training(plan_for(wide())) as training:
        begin_saving(training, tmp_path / "s.zip", saves)
        assert next(report for report in training.run() if report.step >= 700)
        os.kill(training._saver._pending[0]._pid, signal.SIGKILL)
        with pytest.raises(rlcore.RLCoreError, match="wrote a snapshot was killed"):
            training.finish_saving()
    assert saves == list(tmp_path.iterdir()) == []


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_in_the_background_reaches_the_trainer(tmp_path):
    (tmp_path / ".s.zip.partial").symlink_to("/dev/full")
    with pytest.raises(OSError, match="No space left"), Training(plan_for(wide())) as training:
        begin_saving(training, tmp_path / "s.zip", [])


@pytest.mark.parametrize(
    ("section", "declared", "message"),
    [
        ("replay", 100, "does not unpack as its manifest says"),
        ("replay", 2**30, "over the limit of 256 MiB"),
        ("networks", 2**25, "does not unpack as its manifest says"),
    ],
)
def test_a_member_that_would_unpack_to_more_than_it_may_is_refused(
    section, declared, message, saved, tmp_path
):
    bomb = zstandard.compress(np.zeros(2**25, np.uint8).data)
    with zipfile.ZipFile(saved[400]) as source, zipfile.ZipFile(tmp_path / "bomb.zip", "w") as target:
        manifest = json.loads(source.read("manifest.json"))
        (member, *_), *_ = manifest["sections"][section]["arrays"].values()
        manifest["members"][member], manifest["unpacked_sizes"][member] = sha256(bomb).hexdigest(), declared
        for name in manifest["members"]:
            target.writestr(name, bomb if name == member else source.read(name))
        target.writestr("manifest.json", json.dumps(manifest))
    with pytest.raises(rlcore.SnapshotError, match=message):
        SnapshotFile(tmp_path / "bomb.zip").section(section)
