import json
import subprocess

import pytest

from rlcore.planning.resolve import resolve
from rlcore.spec import text
from tests.rig.processes import ROOT
from tests.training import tiny_spec


@pytest.mark.local
def test_submit_waits_with_progress_bars_and_prints_the_reply(stack, spec_file):
    overrides = ["--set", "seeds=[3,4]", "--set", "evaluation.episodes=5"]
    command = ["rldeck", "submit", spec_file(tiny_spec()), *overrides, "--wait", "--json"]
    # With neither a URL nor a token, it finds both in the server's data folder.
    result = subprocess.run(command, env=stack.environment("web"), capture_output=True, text=True)
    runs = json.loads(result.stdout)["runs"]
    assert (result.returncode, [run["seed"] for run in runs]) == (0, [3, 4])
    assert result.stderr.count("100%") == 2
    assert set(stack.api.curves(runs[0]["id"])["eval/episodes"][1]) == {5}


@pytest.mark.local
def test_submit_fails_on_a_failed_run_a_bad_spec_or_a_bad_token(cli, environment, spec_file, monkeypatch):
    file = spec_file(tiny_spec(env="Faulty-v0", env_args={"at": 5}))
    outputs = {
        "Seed 0 failed. ValueError: the <b>pole</b> snapped": cli("submit", file, "--wait", code=1),
        "steps: Must be a whole number": cli("submit", file, "--set", "steps=.inf", code=1),
    }
    monkeypatch.setenv("RLDECK_TOKEN", "x")
    outputs["Send a valid token"] = cli("submit", file, code=1)
    for message, output in outputs.items():
        assert message in output
        assert "Traceback" not in output


@pytest.mark.local
def test_a_dry_run_of_a_zoo_file_lists_what_is_not_supported(cli, environment, tmp_path):
    (tmp_path / "dqn.yml").write_text(
        "CartPole-v1: {n_timesteps: !!float 5e4, policy: MlpPolicy, use_sde: true}"
    )
    output = cli("submit", "dqn.yml", "--env", "cartpole-v1", "--dry-run")
    assert "Not supported: use_sde." in output
    assert "  n_steps: 1\n" in output


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.*ml")), ids=lambda path: path.name)
def test_the_examples_are_valid(path):
    assert resolve(text.read_file(path) | {"sweep": None}).seeds == (0, 1, 2)
