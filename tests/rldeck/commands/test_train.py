import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from rlcore.snapshots.reader import SnapshotFile
from rlcore.training.folder_layout import snapshots_in
from tests.rig.processes import TIMEOUT_SECONDS, Process, base_environment, wait_for
from tests.training import tiny_spec, train


def test_train_saves_on_ctrl_c_resumes_exactly_and_refuses_another_spec(cli, spec_file, hold, tmp_path):
    spec, out = hold.spec(steps=1600), tmp_path / "out"
    arguments = ["train", spec_file(spec), "--out", out]
    process = Process(["rldeck", *arguments], base_environment(), tmp_path / "log")
    wait_for((out / "seed-0" / "step-800.zip").exists, "a snapshot")
    assert process.end(signal.SIGINT) == 1
    assert "Run the same command to resume." in process.log.read_text()
    last = out / "seed-0" / "step-1600.zip"
    assert not last.exists()

    hold.release()
    assert "100%" in cli(*arguments)
    assert SnapshotFile(last).manifest.weights_sha256 == train(spec, tmp_path).weights
    assert "params.gamma is 0.99 there and 0.5 here" in cli(*arguments, "--set", "params.gamma=0.5", code=1)


def test_a_batch_systems_signals_save_and_exit_with_75_however_often_they_come(
    cli, spec_file, hold, tmp_path
):
    spec, out = hold.spec(steps=1600, seeds=[0, 1]), tmp_path / "out"
    arguments = ["train", spec_file(spec), "--out", out, "--seed", 1]
    process = Process(["rldeck", *arguments], base_environment(), tmp_path / "log")
    wait_for((out / "seed-1" / "step-800.zip").exists, "a snapshot")
    process.popen.send_signal(signal.SIGUSR1)
    wait_for(lambda: process.popen.send_signal(signal.SIGTERM) or not process.running, "its exit")
    assert process.popen.returncode == 75
    last_row = (out / "seed-1" / "metrics.csv").read_text().splitlines()[-1]
    assert int(last_row.split(",")[1]) <= max(snapshots_in(out / "seed-1")) < 1600

    hold.release()
    (result,) = cli(*arguments, "--json")
    twin = train(spec | {"seeds": [1]}, tmp_path, save_after=[])
    assert SnapshotFile(Path(result["snapshot"])).manifest.weights_sha256 == twin.weights
    assert not (out / "seed-0").exists()


@pytest.mark.slow
def test_a_signal_before_torch_is_loaded_exits_with_75_too(tmp_path):
    os.mkfifo(file := tmp_path / "spec.json")
    process = Process(["rldeck", "train", file, "--out", "out"], base_environment(), tmp_path / "log")
    # This waits until the command reads its spec.
    with file.open("w") as pipe:
        process.popen.send_signal(signal.SIGUSR1)
        json.dump(tiny_spec(), pipe)
    assert process.popen.wait(TIMEOUT_SECONDS) == 75
    assert not (tmp_path / "out" / "seed-0").exists()


def test_train_fails_if_a_seed_does(cli, spec_file):
    spec = tiny_spec(env="Faulty-v0", env_args={"fault": "exit", "at": 5})
    assert "Seed 0 failed." in cli("train", spec_file(spec), "--out", "out", code=1)


@pytest.mark.slow
def test_a_plugins_algorithm_trains_and_resumes_exactly(spec_file, tmp_path):
    environment = base_environment() | {"RLDECK_PLUGINS": "examples.hill_climbing"}
    spec = {"algorithm": "hill-climbing", "env": "CartPole-v1", "steps": 20_000}
    command, final_snapshots = ["rldeck", "train", spec_file(spec), "--out", tmp_path / "out"], []
    for _ in ("uninterrupted", "from its first snapshot"):
        subprocess.run(command, env=environment, check=True)
        first, *later = sorted(
            tmp_path.glob("out/*/*.zip"), key=lambda path: SnapshotFile(path).manifest.step
        )
        final_snapshots.append((later[-1].name, SnapshotFile(later[-1]).manifest.weights_sha256))
        for path in later:
            path.unlink()
    assert final_snapshots[0] == final_snapshots[1]
    assert final_snapshots[0][1] != SnapshotFile(first).manifest.weights_sha256
