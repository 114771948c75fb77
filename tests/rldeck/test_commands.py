import json
import signal
import subprocess
import sys

import pytest

from rlcore.planning.resolve import resolve
from rlcore.snapshots.reader import SnapshotFile
from rlcore.spec import text
from tests.rig.processes import ROOT, Process, base_environment, wait_for
from tests.training import tiny_spec, train


@pytest.fixture
def spec_file(tmp_path):
    def write(spec):
        (tmp_path / "spec.yaml").write_text(text.to_yaml(spec))
        return tmp_path / "spec.yaml"

    return write


def rldeck(*arguments, environment=None):
    return subprocess.run(
        ["rldeck", *arguments], env=environment or base_environment(), capture_output=True, text=True
    )


@pytest.mark.local
def test_submit_waits_with_bars_and_prints_the_reply(stack, spec_file):
    overrides = ["--set", "seeds=[3,4]", "--set", "evaluation.episodes=5"]
    result = rldeck(
        "submit", spec_file(tiny_spec()), *overrides, "--wait", "--json", environment=stack.environment("web")
    )
    runs = json.loads(result.stdout)["runs"]
    assert (result.returncode, [run["seed"] for run in runs]) == (0, [3, 4])
    assert result.stderr.count("100%") == 2
    assert set(stack.api.curves(runs[0]["id"])["eval/episodes"][1]) == {5}


@pytest.mark.local
def test_submit_fails_with_a_run_a_bad_spec_or_a_bad_token(stack, spec_file):
    environment = base_environment() | {"RLDECK_URL": stack.url, "RLDECK_TOKEN": stack.api.token}
    file = spec_file(tiny_spec(env="Faulty-v0", env_args={"at": 5}))
    results = {
        "Seed 0 failed. ValueError: the <b>pole</b> snapped": rldeck(
            "submit", file, "--wait", environment=environment
        ),
        "steps: Must be a whole number": rldeck(
            "submit", file, "--set", "steps=.inf", environment=environment
        ),
        "Send a valid token": rldeck("submit", file, environment=environment | {"RLDECK_TOKEN": "x"}),
    }
    for message, result in results.items():
        assert (result.returncode, message in result.stderr, "Traceback" in result.stderr) == (
            1,
            True,
            False,
        ), message


def test_train_saves_on_ctrl_c_carries_on_and_refuses_another_spec(spec_file, hold, tmp_path):
    spec, out = hold.spec(steps=4000), tmp_path / "out"
    process = Process(
        ["rldeck", "train", spec_file(spec), "--out", out], base_environment(), tmp_path / "log"
    )
    wait_for((out / "seed-0" / "step-800.zip").exists, "a snapshot")
    assert process.end(signal.SIGINT) == 1
    assert "Run the same command to carry on." in process.log.read_text()

    hold.release()
    result = rldeck("train", spec_file(spec), "--out", out)
    assert (result.returncode, "100%" in result.stderr) == (0, True)
    assert (
        SnapshotFile(out / "seed-0" / "step-4000.zip").manifest.weights_sha256
        == train(spec, tmp_path).weights
    )
    other = rldeck("train", spec_file(spec), "--out", out, "--set", "params.gamma=0.5")
    assert (other.returncode, "params.gamma is 0.99 there and 0.5 here" in other.stderr) == (1, True)


def test_train_fails_if_a_seed_does(spec_file, tmp_path):
    spec = tiny_spec(env="Faulty-v0", env_args={"fault": "exit", "at": 5})
    result = rldeck("train", spec_file(spec), "--out", tmp_path / "out")
    assert (result.returncode, "Seed 0 failed." in result.stderr) == (1, True)


def test_a_plugins_algorithm_trains_and_carries_on_exactly(spec_file, tmp_path):
    environment = base_environment() | {"RLDECK_PLUGINS": "examples.hill_climbing"}
    spec = {"algorithm": "hill-climbing", "env": "CartPole-v1", "steps": 20_000}
    ends = []
    for _ in ("unbroken", "from its first snapshot"):
        assert (
            rldeck("train", spec_file(spec), "--out", tmp_path / "out", environment=environment).returncode
            == 0
        )
        first, *later = sorted(
            tmp_path.glob("out/*/*.zip"), key=lambda path: SnapshotFile(path).manifest.step
        )
        ends.append((later[-1].name, SnapshotFile(later[-1]).manifest.weights_sha256))
        for path in later:
            path.unlink()
    assert ends[0] == ends[1]
    assert ends[0][1] != SnapshotFile(first).manifest.weights_sha256


def test_submitting_loads_neither_torch_nor_django():
    program = "import sys, rldeck.cli, rldeck.commands.submit; print({'torch', 'django'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.*ml")), ids=lambda path: path.name)
def test_the_examples_are_valid(path):
    assert resolve(text.read_file(path) | {"sweep": None}).seeds == (0, 1, 2)
