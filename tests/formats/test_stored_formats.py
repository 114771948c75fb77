"""What users have stored must open in every later release. Add to these files, and never rewrite them."""

import json
import math
import shutil
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

import pytest
from django.apps import apps
from django.db import connection

import rlcore
from rlcore.core import references
from rlcore.snapshots.reader import SnapshotFile
from rlcore.training.reproduction import ReproductionFolder
from tests.folders import SPEC, outcome, train_in
from tests.rig.backends import Cluster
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
    assert not [reason for reason in result.approximate if " changed from " not in reason]


@pytest.mark.parametrize("name", ["pixels", "pixels-thinned", "batched", "multi-agent"])
def test_a_snapshot_of_format_2_trains_on(name, tmp_path):
    """A compressed replay buffer of frames, the same without it, PPO on native CartPoles, and MAPPO."""
    path = Path(__file__).with_name("snapshot-2") / f"{name}.zip"
    (file := SnapshotFile(path)).verify()
    with references.trusted():
        result = train(file.manifest.plan, tmp_path, path)
    assert result.weights != file.manifest.weights_sha256
    assert ("refilled" in "".join(result.approximate)) == file.manifest.thinned == (name == "pixels-thinned")
    # A CPU that rounds otherwise may not replay their environments.
    assert name in ("batched", "multi-agent") or all(
        " changed from " in one or "refilled" in one for one in result.approximate
    )


def test_one_with_wrappers_keeps_its_returns_and_says_what_it_lacks(tmp_path):
    """Of release 0.2.0, on CartPole with NormalizeReward."""
    path = Path(__file__).with_name("snapshot-1") / "ppo-wrapped.zip"
    with references.trusted():
        result = train(SnapshotFile(path).manifest.plan, tmp_path, path)
    assert "too old to hold NormalizeReward." in result.approximate[-1]
    assert result.series("episode/return") != result.series("episode/length")
    assert not result.series("episode/shaped_return")


def test_a_training_folder_of_release_0_3_resumes_and_extends(tmp_path):
    """Seed 0 has finished its 160 steps, and seed 1 was killed at step 112."""
    shutil.unpack_archive(Path(__file__).with_name("folder-2") / "results.tar.xz", tmp_path, filter="data")
    runs = train_in(tmp_path / "results", SPEC | {"steps": 240, "seeds": [0, 1]})
    assert [outcome(run.path)[1]["eval/return"][0] for run in runs] == [[80, 160, 240]] * 2


def test_a_reproduction_of_format_1_trains_to_its_first_snapshot(tmp_path):
    shutil.unpack_archive(
        Path(__file__).with_name("reproduction-1") / "paper.tar.xz", tmp_path, filter="data"
    )
    folder = ReproductionFolder(tmp_path / "paper/runs.json")
    with folder.entered(trust_code=False):
        comparison = folder.check(folder.record.runs[0])
    assert comparison.step == 16
    # Another CPU or release may round otherwise.
    assert comparison.outcome in ("same", "different")


@pytest.mark.slow
@pytest.mark.parametrize(
    "stored", sorted(Path(__file__).parent.glob("*-[0-9]*.tar.xz")), ids=lambda path: path.name
)
def test_a_data_folder_or_a_backup_gives_the_replies_that_its_own_release_gave(stored, tmp_path):
    shutil.unpack_archive(stored, tmp_path, filter="data")
    environment = base_environment() | {"RLDECK_DATA": str(tmp_path / "data")}
    opening = ["restore", tmp_path / "backup"] if (tmp_path / "backup").exists() else ["manage", "prepare"]
    subprocess.run(["rldeck", *opening], env=environment, check=True)
    assert_same_replies(tmp_path / "replies.json", environment)


@pytest.mark.cluster
@pytest.mark.parametrize(
    "stored", sorted(Path(__file__).parent.glob("backup-*.tar.xz")), ids=lambda path: path.name
)
def test_a_backup_gives_the_same_replies_from_postgresql(stored, tmp_path):
    shutil.unpack_archive(stored, tmp_path, filter="data")
    # Not under tmp_path, which PostgreSQL's own user cannot reach.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, closing(Cluster(Path(folder))) as cluster:
        environment = base_environment() | cluster.variables | {"RLDECK_DATA": str(tmp_path / "data")}
        # However long an operator's command idles in a transaction, the workers' limit must not end it.
        url = tmp_path / "database-url"
        limit = quote("-c idle_in_transaction_session_timeout=1")
        url.write_text(f"{(cluster.secrets / url.name).read_text()}?options={limit}")
        strict = environment | {"RLDECK_DATABASE_URL_FILE": str(url)}
        subprocess.run(["rldeck", "restore", tmp_path / "backup"], env=strict, check=True)
        subprocess.run(["rldeck", "backup", tmp_path / "again"], env=strict, check=True)
        assert_same_replies(tmp_path / "replies.json", environment)


def test_the_models_describe_the_tables_that_the_migrations_make(db):
    """Several migrations move or rename models in Django's state alone, which is sound only if this holds."""
    with connection.cursor() as cursor:
        made = {
            table: {column.name for column in connection.introspection.get_table_description(cursor, table)}
            for table in connection.introspection.table_names(cursor)
            if table != "django_migrations"
        }
    assert made == {
        model._meta.db_table: {field.column for field in model._meta.concrete_fields}
        for model in apps.get_models(include_auto_created=True)
    }


def assert_same_replies(recorded, environment):
    asking = [sys.executable, "-m", "tests.formats.installs", "ask"]
    now = json.loads(subprocess.check_output(asking, env=environment))
    for path, was in json.loads(recorded.read_text()).items():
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
