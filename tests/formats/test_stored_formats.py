"""What users have stored must open in every later release. Add to these files, and never rewrite them."""

import json
import math
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import rlcore
from rlcore.snapshots.reader import SnapshotFile
from tests.rig.processes import base_environment
from tests.training import train
from webapp.metrics.points import Points


@pytest.mark.parametrize("name", ["ppo", "dqn", "sac"])
def test_a_snapshot_of_format_1_acts_and_trains_on(name, tmp_path):
    path = Path(__file__).with_name("snapshot-1") / f"{name}.zip"
    file, policy = SnapshotFile(path), rlcore.load_policy(path)
    file.verify()
    assert policy(policy.observation_space.sample()) in policy.action_space
    result = train(file.manifest.plan, tmp_path, path)
    assert list(result.snapshots) == [160]
    assert result.weights != file.manifest.weights_sha256


@pytest.mark.parametrize(
    "stored", sorted(Path(__file__).parent.glob("*-[0-9]*.tar.xz")), ids=lambda path: path.name
)
def test_a_data_folder_or_a_backup_gives_the_replies_that_its_own_release_gave(stored, tmp_path):
    shutil.unpack_archive(stored, tmp_path, filter="data")
    environment = base_environment() | {"RLDECK_DATA": str(tmp_path / "data")}
    opening = ["restore", tmp_path / "backup"] if (tmp_path / "backup").exists() else ["manage", "prepare"]
    subprocess.run(["rldeck", *opening], env=environment, check=True)
    asking = [sys.executable, "-m", "tests.formats.installs", "ask"]
    now = json.loads(subprocess.check_output(asking, env=environment))
    for path, was in json.loads((tmp_path / "replies.json").read_text()).items():
        assert within(was, now[path]) == was, path


def within(was, now):
    """A reply may have gained fields."""
    if isinstance(was, dict) and isinstance(now, dict):
        return {name: within(was[name], now[name]) for name in was.keys() & now.keys()}
    if isinstance(was, list) and isinstance(now, list) and len(was) == len(now):
        return list(map(within, was, now))
    return now


@pytest.mark.parametrize(
    "stored",
    [
        "017801e36050616060642002fcf8c0605f7f80e1d73b0106a6a50c0c5718185e20e90200ba7407ef",
        "0228b52ffd24481d0100d808002400000100f8f0003f7fc000faee100002a50000d40000e8000200c0c690c00828e060e9",
    ],
    ids=["zlib", "zstd"],
)
def test_a_chunk_of_each_encoding_reads(stored):
    points = Points.decode(bytes.fromhex(stored))
    assert (points.steps.tolist(), points.values.tolist()) == ([8, 8, 300], [1.5, math.inf, -2])
    assert points.times() == [1e9, 1e9 + 0.25, 1e9 + 1]
