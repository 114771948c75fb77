import json
import re
import subprocess

import pytest

from tests.training import tiny_spec

pytestmark = pytest.mark.local


def test_the_commands_take_a_run_from_submit_to_the_trash(cli, environment, stack, tmp_path):
    spec = tiny_spec(name="red \x1b[31m[bold]", seeds=[0, 1], evaluation={"episodes": 1, "every": 0})
    (tmp_path / "spec.json").write_text(json.dumps(spec))
    stack.drain("main")
    experiment = cli("submit", "spec.json", "--json")
    experiment_id, run_id = experiment["id"], experiment["runs"][0]["id"]
    assert [row["state"] for row in cli("pause", experiment_id, "--json")] == ["paused"] * 2
    assert cli("pause", run_id, "--json", code=1)["status"] == 409
    assert "Seed 0 paused" in cli("watch", run_id, code=1)
    assert "cancelled" in cli("cancel", run_id)
    cli("resume", experiment_id, "--steps", "3.2e2")
    assert cli("drain", "main", "--undo", "--json")[0]["draining"] is False
    assert [row["step"] for row in cli("watch", experiment_id, "--json")] == [320] * 2

    listed = cli("list", "--limit", "2")
    assert (len(listed.splitlines()), "\x1b" in listed, "[bold]" in listed) == (3, False, True)
    assert "Extended to 320" in cli("show", run_id)
    assert "Training from step 0" in cli("logs", run_id)
    assert cli("metrics", run_id, "eval/return").splitlines()[1].startswith("320,")
    assert "Did you mean eval/return?" in cli("metrics", run_id, "eval/retrun", code=1)
    assert cli("statistics", experiment_id, "--json")["metric"] == "eval/return"
    assert "| ppo |" in cli("statistics", experiment_id)
    assert "{}ppo & " in cli("statistics", experiment_id, "--format", "tex")
    appendix = cli("statistics", experiment_id, "--appendix")
    assert "| ppo | gamma | " in appendix
    assert re.search(r"\| ppo \| CartPole-v1 \| 2 \| 320 \| \d\S* \| CPU \|", appendix)
    cli("figure", experiment_id, "-o", "curves.svg", "--label", "ppo -> PPO, k=1")
    assert "<!-- PPO, k=1 -->" in (tmp_path / "curves.svg").read_text()
    assert "must end in .pdf" in cli("figure", experiment_id, "-o", "curves.eps", code=1)
    scaled = cli("statistics", experiment_id, "--last", "2", "--bounds", '{"CartPole-v1": [1, 9]}', "--json")
    assert (scaled["last"], scaled["environments"][0]["high"]) == (2, 9)
    assert (tmp_path / cli("export", experiment_id, "-o", "all.csv", "--json")["path"]).read_text().count(
        "eval/return"
    ) == 2
    saved = cli("download", run_id, "--json")
    assert cli("upload", saved["path"], "--json")[0]["id"] == cli("snapshots", run_id, "--json")[-1]["id"]
    assert len(cli("evaluate", run_id, "--episodes", "2", "--json")["returns"]) == 2
    forked = cli("fork", run_id, "--set", "params.gamma=0.5", "--steps", "400", "--wait", "--json")
    assert forked["spec"]["params"]["gamma"] == 0.5
    assert cli("edit", run_id, "--tags", "a, b", "--json")[0]["tags"] == ["a", "b"]
    cli("delete", experiment_id)
    assert "No run, experiment or sweep" in cli("show", run_id, code=1)
    assert cli("restore", run_id, "--json")[0]["id"] == run_id

    completion = {
        "_RLDECK_COMPLETE": "complete_bash",
        "COMP_WORDS": f"rldeck logs {run_id[:6]}",
        "COMP_CWORD": "2",
    }
    assert (
        subprocess.check_output("rldeck", env=stack.environment("web") | completion, text=True)
        == f"{run_id}\n"
    )
