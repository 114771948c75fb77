"""`rldeck import` of what `rldeck train` wrote, against a running server."""

import json
import os
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

from rldeck.connection import Connection
from tests.datasets import recorded
from tests.folders import SPEC, outcome, released_folder, train_in
from tests.training import tiny_spec

pytestmark = pytest.mark.usefixtures("environment")

OWN_ENV = """
from pathlib import Path
from gymnasium.envs.classic_control import CartPoleEnv

class Pole(CartPoleEnv):
    def __init__(self):
        super().__init__()
        self.length = float(Path(__file__).with_name("length.txt").read_text())
        self.secrets = ".env"
"""


@pytest.fixture
def uploads(monkeypatch):
    """Loses the first reply to every request that changes something. Lists the snapshots that are sent."""
    send, names = Connection.send, []

    def send_twice(self, method, path, *arguments, **options):
        if method == "POST":
            send(self, method, path, *arguments, **options)
        names.extend(name for _, (name, _) in options.get("files", ()) if name.startswith("step-"))
        return send(self, method, path, *arguments, **options)

    monkeypatch.setattr(Connection, "send", send_twice)
    return names


def steps_of(snapshots):
    return [snapshot["step"] for snapshot in snapshots]


def test_a_growing_folder_is_followed_until_a_worker_carries_it_on(cli, api, uploads, tmp_path):
    out, spec = tmp_path / "out", SPEC | {"seeds": [0, 1]}
    twin = outcome(train_in(tmp_path / "twin", SPEC)[0].path)
    train_in(out, spec, seed=0, killed_at=224)
    with (out / "seed-0" / "metrics.csv").open("a") as file:
        file.write("episode/return,225,1")
    run, unstarted = (reply["run"] for reply in cli("import", out, "--json").values())
    assert (run["state"], unstarted["step"], unstarted["experiment"]) == ("paused", 0, run["experiment"])
    assert run["step"] > 160
    shutil.copytree(out, tmp_path / "older")

    train_in(out, spec, seed=0, killed_at=272)
    assert cli("import", out, "--json")["out/seed-0"]["run"]["resume"] == "exact"
    assert "older copy" in cli("import", tmp_path / "older")
    assert api.curves(run["id"]) == outcome(out / "seed-0")[1]
    assert uploads == ["step-80.zip", "step-160.zip", "step-240.zip"]

    snapshots = api.snapshots(run["id"])
    assert [snapshot["eval_return"] for snapshot in snapshots] == twin[1]["eval/return"][1][:3]
    (fork,) = api.post(f"/snapshots/{snapshots[1]['id']}/fork", {})["runs"]
    api.post(f"/runs/{run['id']}/resume")
    assert api.outcome(run["id"]) == api.outcome(fork["id"]) == twin
    assert api.run(run["id"])["resume"] == "exact"

    train_in(out, spec | {"steps": 480, "seeds": [0, 1, 2]})
    carried_on, *others = cli("import", out, "--json").values()
    assert "resumed on the server" in carried_on["notes"][0]
    assert api.outcome(run["id"]) == twin
    for seed, reply in enumerate(others, 1):
        assert (reply["run"]["experiment"], reply["run"]["steps"]) == (run["experiment"], 480)
        assert api.outcome(reply["run"]["id"]) == outcome(out / f"seed-{seed}")


@pytest.mark.slow
def test_a_damaged_snapshot_is_named_and_one_that_was_trained_again_is_replaced(cli, api, tmp_path):
    # Its snapshots are over the limit of an ordinary request.
    out, spec = tmp_path / "out", SPEC | {"params": SPEC["params"] | {"net_arch": [256, 256]}}
    (folder,) = train_in(out, spec, killed_at=272)
    os.truncate(folder.snapshots()[80], 500)
    assert "seed-0/step-80.zip: step-80.zip is damaged" in cli("import", out, code=1)
    folder.snapshots()[80].unlink()
    reply = cli("import", out, "--json")["out/seed-0"]
    assert reply["outcome"] == "unchanged"
    kept, replaced = api.snapshots(run_id := reply["run"]["id"])
    api.http.patch(f"/snapshots/{replaced['id']}", json={"pinned": True}).raise_for_status()

    os.truncate(folder.snapshots()[240], 500)
    train_in(out, spec)
    assert "The pinned snapshot at step 240 stays" in cli("import", out)
    assert api.outcome(run_id) == outcome(folder.path)
    snapshots = api.snapshots(run_id)
    assert steps_of(snapshots) == [160, 240, 320, 400]
    assert (snapshots[0]["id"], api.get(f"/snapshots/{replaced['id']}")["run"]) == (kept["id"], None)

    api.http.delete(f"/runs/{run_id}").raise_for_status()
    assert "in the trash" in cli("import", out)


def test_a_released_folder_a_failed_seed_and_logs_come_from_one_parent(cli, api, uploads, tmp_path):
    folder, _ = released_folder(tmp_path / "all")
    (tmp_path / "all" / "progress.csv").write_text("total_timesteps,loss\n1,2\n")
    with pytest.raises(SystemExit):
        train_in(tmp_path / "all/bad", tiny_spec(env="Faulty-v0", env_args={"fault": "exit", "at": 5}))
    runs = {name: reply["run"] for name, reply in cli("import", "all", "--json").items()}
    assert {name: (run["kind"], run["state"]) for name, run in runs.items()} == {
        "all": ("external", "succeeded"),
        "all/bad/seed-0": ("train", "failed"),
        "all/results/seed-0": ("train", "succeeded"),
        "all/results/seed-1": ("train", "paused"),
    }
    assert "SystemExit" in runs["all/bad/seed-0"]["error"]
    assert api.outcome(runs["all/results/seed-0"]["id"]) == outcome(folder / "seed-0")
    uploads.clear()
    assert (cli("import", folder).count("nothing new"), uploads) == (2, [])


@pytest.mark.slow
def test_code_dataset_and_start_come_along_so_a_worker_extends_it_exactly(cli, api, tmp_path, monkeypatch):
    for name, text in {"pole_lab.py": OWN_ENV, "length.txt": "0.7", ".env": "KEY=1"}.items():
        Path(name).write_text(text)
    monkeypatch.delitem(sys.modules, "pole_lab", raising=False)
    shutil.copy(recorded(), "expert.zip")
    spec = tiny_spec("bc", "pole_lab:Pole", 20, dataset="expert.zip", evaluation={"episodes": 1, "every": 0})

    def train(out, **changes):
        Path("bc.json").write_text(json.dumps(spec | changes))
        return cli("train", "bc.json", "--out", out, "--json")[0]["snapshot"]

    start = train("first")
    train("out", start_from=start)
    assert zipfile.ZipFile("out/seed-0/code.zip").namelist() == ["length.txt", "pole_lab.py"]
    shutil.copytree("out", "moved")
    train("out", start_from=start, steps=40)
    shutil.rmtree("first")
    Path("expert.zip").rename("elsewhere.zip")
    assert "Its dataset, expert.zip, is not on this machine" in cli("import", "moved", code=1)
    Path("elsewhere.zip").rename("moved/expert.zip")

    run = cli("import", "moved", "--json")["moved/seed-0"]["run"]
    assert api.get(f"/snapshots/{run['spec']['start_from']}")["step"] == 20
    api.post(f"/runs/{run['id']}/resume", {"steps": 40})
    assert api.wait(run["id"], step=40)["resume"] == "exact"
    assert (api.snapshots(run["id"])[-1]["weights_sha256"], api.curves(run["id"])) == outcome(
        Path("out/seed-0")
    )
