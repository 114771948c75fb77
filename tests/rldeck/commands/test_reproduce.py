"""Runs that a real worker trained, repeated from the folder that `rldeck reproduce` writes."""

import json
import zipfile

import pytest

from rlcore.training.reproduction import ReproductionFolder
from tests.datasets import recorded
from tests.training import tiny_spec

pytestmark = pytest.mark.local

SCHEDULED = {"learning_rate": "lin_0.01_to_0.001"}


def check(path, edit=lambda run: None):
    """In this process, which has torch loaded."""
    folder = ReproductionFolder(path / "runs.json")
    edit(run := folder.record.runs[0])
    with folder.entered(trust_code=False):
        return folder.check(run)


def test_an_extended_run_its_fork_and_a_warm_start_each_have_the_runs_weights(deck, tmp_path):
    snapshots = {"every": 32, "keep": "last"}
    (run,) = deck.wait(deck.submit(tiny_spec(steps=32, params=SCHEDULED, snapshots=snapshots)))
    deck.wait(deck.resume(run, steps=64))
    (last,) = deck.snapshots(run)
    fork = deck.fork(last, {"learning_rate": "lin_0.02_to_0.002"}, steps=96)
    warm = deck.submit(tiny_spec(steps=16, start_from=last.id))

    extended = check(deck.reproduce(run, tmp_path / "extended"))
    assert (extended.outcome, extended.step, extended.found) == ("same", 64, last.weights_sha256)
    assert extended.detail == "That is snapshot 2, as the first was not kept."
    for experiment in (fork, warm):
        deck.wait(experiment)
        assert check(deck.reproduce(experiment, tmp_path / experiment.id)).outcome == "same"

    def elsewhere(recorded_run):
        recorded_run.snapshots[0].weights_sha256 = "0" * 64
        recorded_run.runtime |= {"instructions": "riscv", "numpy": "1.0", "execution": "compiled"}
        recorded_run.approximate = ["At step 16, it slipped.", "At step 1,000, it slipped later."]

    different = check(tmp_path / "extended", elsewhere)
    assert different.outcome == "different"
    expected = ["instruction set was riscv", "mode was compiled", "had numpy 1.0", "At step 16"]
    assert [word in cause for word, cause in zip(expected, different.causes, strict=True)] == [True] * 4


def test_the_check_goes_past_weights_that_are_still_the_initial_ones(deck, tmp_path):
    spec = tiny_spec("dqn", steps=576, params={"learning_starts": 528}, snapshots={"every": 32})
    (run,) = deck.wait(deck.submit(spec))
    comparison = check(deck.reproduce(run, tmp_path))
    assert comparison.outcome == "same"
    assert deck.snapshots(run)[0].step < 528 <= comparison.step < 576
    assert "no weight had been updated" in comparison.detail


@pytest.mark.slow
def test_the_dataset_is_as_it_was_at_the_launch(deck, tmp_path):
    for episodes in (2, 3):
        deck.datasets.upload("reproduced", recorded(episodes=episodes))
    (run,) = deck.wait(deck.submit(tiny_spec("bc", steps=8, dataset="reproduced")))
    deck.datasets.upload("reproduced", recorded(episodes=4))
    assert check(deck.reproduce(run, tmp_path)).outcome == "same"


def test_the_command_overwrites_nothing_and_runs_no_code_unasked(cli, environment, deck, tmp_path):
    (code := tmp_path / "project").mkdir()
    (code / "pole.py").write_text("from gymnasium.envs.classic_control import CartPoleEnv as Env")
    (code / "README.md").write_text("theirs")
    (code / "go.sh").touch(0o755)
    (run,) = deck.wait(deck.submit(tiny_spec(env="pole:Env", steps=16), code=code))

    assert "exists already" in cli("reproduce", run.id, "-o", code, code=1)
    assert {path.name for path in code.iterdir()} == {"pole.py", "README.md", "go.sh"}
    folder = tmp_path / cli("reproduce", run.experiment, "--json")["path"]
    assert (folder / "code/README.md").read_text() == "theirs"
    assert (folder / "code/go.sh").stat().st_mode & 0o100
    for target in (run.experiment, folder):
        assert "--check --trust-code" in cli("reproduce", target, "--check", code=1)


@pytest.mark.slow
def test_the_check_installs_the_codes_requirements_and_fails_once_the_code_is_edited(
    cli, environment, deck, tmp_path
):
    (code := tmp_path / "project").mkdir()
    with zipfile.ZipFile(code / "wind-1.2-py3-none-any.whl", "w") as wheel:
        wheel.writestr("wind.py", "FORCE = 7.0")
        wheel.writestr("wind-1.2.dist-info/METADATA", "Metadata-Version: 2.1\nName: wind\nVersion: 1.2\n")
        wheel.writestr("wind-1.2.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("wind-1.2.dist-info/RECORD", "")
    (code / "requirements.txt").write_text("--no-index\n./wind-1.2-py3-none-any.whl\n")
    source = (
        "import os, wind\nfrom gymnasium.envs.classic_control import CartPoleEnv\n"
        "def make():\n    assert 'RLDECK_TOKEN' not in os.environ\n"
        "    env = CartPoleEnv()\n    env.force_mag = wind.FORCE + hash('sets') % 100 / 100\n    return env\n"
    )
    (code / "pole.py").write_text(source)
    (run,) = deck.wait(deck.submit(tiny_spec(env="pole:make", steps=16), code=code))

    checked = cli("reproduce", run.id, "--check", "--trust-code", "--json")
    assert checked["checks"][0]["found"] == deck.snapshots(run)[0].weights_sha256
    folder = tmp_path / checked["path"]
    assert (
        json.loads((folder / "runs.json").read_text())["runs"][0]["runtime"]["wind source"] == "local files"
    )
    (folder / "code/pole.py").write_text(source.replace("wind.FORCE", "2 * wind.FORCE"))
    assert "Likely cause: The hash of the code" in cli("reproduce", folder, "--check", "--trust-code", code=1)
