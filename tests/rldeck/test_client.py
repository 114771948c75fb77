import json
import subprocess

import httpx
import numpy as np
import pytest
from typer.testing import CliRunner

from rldeck import Client, ClientError, Refused
from rldeck.cli import app
from tests.rig.processes import base_environment
from tests.training import tiny_spec

pytestmark = pytest.mark.local


@pytest.fixture
def lossy(stack, monkeypatch):
    """A client whose every request is carried out, and whose every first reply breaks off."""
    sound, broken = httpx.HTTPTransport.handle_request, {}

    class Cut(httpx.SyncByteStream):
        def __init__(self, reply):
            self.reply = reply

        def __iter__(self):
            content = b"".join(self.reply.stream)
            yield content[: len(content) // 2]
            raise httpx.ReadError("The line broke.")

    def forgetful(transport, request):
        reply = sound(transport, request)
        if transport is client._session.connection._http._transport:
            broken[request.url] = not broken.get(request.url)
            client.ranges += request.headers.get_list("Range")
            if broken[request.url]:
                return httpx.Response(200, headers=reply.headers, stream=Cut(reply))
        return reply

    client = Client(stack.url, stack.api.token)
    client.ranges = []
    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", forgetful)
    monkeypatch.setattr("rldeck.session.FIRST_DELAY_SECONDS", 0)
    return client


def test_each_action_takes_effect_once_though_its_reply_is_lost(stack, api, lossy, tmp_path):
    stack.drain("main")
    (run,) = lossy.submit(tiny_spec(name="lost replies", evaluation={"episodes": 1})).runs
    assert lossy.pause(run).state == "paused"
    assert lossy.cancel(run).state == "cancelled"
    lossy.delete(run)
    lossy.restore(run)
    assert lossy.resume(run).state == "queued"
    stack.drain("main", False)
    assert lossy.wait(run)[0].state == "succeeded"
    (snapshot,) = lossy.snapshots(run)
    lossy.fork(snapshot, steps=200, name="lost replies")
    assert len(lossy.evaluate(snapshot, 3).returns) == 3
    assert len(lossy.runs('"lost replies"')) == 2
    assert api.get(f"/runs/{run.id}/playbacks")["count"] == 1
    assert lossy.download(snapshot, tmp_path).read_bytes() == api.download(snapshot.model_dump())
    assert lossy.ranges == [f"bytes={snapshot.size // 2}-"]

    assert lossy.edit_experiment(lossy.run(run).experiment, name="renamed").name == "renamed"
    lossy.delete_snapshot(snapshot)
    assert lossy.snapshots(run) == []
    lossy.delete(run)
    assert run.id in [own.id for own in lossy.trash()]
    lossy.purge(run)
    assert run.id not in [own.id for own in lossy.trash()]


def test_a_download_with_another_hash_is_not_kept(stack, deck, tmp_path):
    (run,) = deck.wait(deck.submit(tiny_spec()))
    (file,) = stack.folder.rglob(f"runs/{run.id}/*/*.zip")
    file.write_bytes(file.read_bytes()[::-1])
    with pytest.raises(ClientError, match="SHA-256"):
        deck.download(deck.snapshots(run)[0], tmp_path)
    assert not list(tmp_path.iterdir())


def test_metrics_come_as_arrays_and_as_a_frame(deck, api):
    run_id = api.post("/runs", {"name": "outside", "seed": 4})["id"]
    api.post(
        f"/runs/{run_id}/metrics", {"name": "loss", "steps": [1, 2, 3], "values": [1, "NaN", "-Infinity"]}
    )
    steps, values, _ = deck.metric(run_id, "loss")
    np.testing.assert_equal([steps, values], [[1, 2, 3], [1, np.nan, -np.inf]])
    np.testing.assert_equal(deck.frame(run_id)[["seed", "step", "value"]].values.T, [[4] * 3, steps, values])
    with pytest.raises(Refused) as refusal:
        deck.submit(tiny_spec(steps=0))
    assert refusal.value.problem["errors"][0]["field"] == "steps"


def test_the_commands_take_a_run_from_submit_to_the_trash(stack, tmp_path, monkeypatch):
    for name, value in {"URL": stack.url, "TOKEN": stack.api.token}.items():
        monkeypatch.setenv(f"RLDECK_{name}", value)
    monkeypatch.setenv("RLDECK_DATA", str(tmp_path))
    monkeypatch.chdir(tmp_path)

    def rldeck(*words, code=0):
        result = CliRunner().invoke(app, words, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return json.loads(result.stdout) if "--json" in words else result.output

    spec = tiny_spec(name="red \x1b[31m[bold]", seeds=[0, 1], evaluation={"episodes": 1, "every": 0})
    (tmp_path / "spec.json").write_text(json.dumps(spec))
    stack.drain("main")
    experiment = rldeck("submit", "spec.json", "--json")
    own, run = experiment["id"], experiment["runs"][0]["id"]
    assert [row["state"] for row in rldeck("pause", own, "--json")] == ["paused"] * 2
    assert rldeck("pause", run, "--json", code=1)["status"] == 409
    assert "Seed 0 paused" in rldeck("watch", run, code=1)
    assert "cancelled" in rldeck("cancel", run)
    rldeck("resume", own, "--steps", "3.2e2")
    assert rldeck("drain", "main", "--undo", "--json")[0]["draining"] is False
    assert [row["step"] for row in rldeck("watch", own, "--json")] == [320] * 2

    listed = rldeck("list", "--limit", "2")
    assert (len(listed.splitlines()), "\x1b" in listed, "[bold]" in listed) == (3, False, True)
    assert "Extended to 320" in rldeck("show", run)
    assert "Training from step 0" in rldeck("logs", run)
    assert rldeck("metrics", run, "eval/return").splitlines()[1].startswith("320,")
    assert "Did you mean eval/return?" in rldeck("metrics", run, "eval/retrun", code=1)
    assert rldeck("statistics", own, "--json")["metric"] == "eval/return"
    assert "| ppo |" in rldeck("statistics", own)
    assert (tmp_path / rldeck("export", own, "-o", "all.csv", "--json")["path"]).read_text().count(
        "eval/return"
    ) == 2
    saved = rldeck("download", run, "--json")
    assert rldeck("upload", saved["path"], "--json")[0]["id"] == rldeck("snapshots", run, "--json")[-1]["id"]
    assert len(rldeck("evaluate", run, "--episodes", "2", "--json")["returns"]) == 2
    forked = rldeck("fork", run, "--set", "params.gamma=0.5", "--steps", "400", "--wait", "--json")
    assert forked["spec"]["params"]["gamma"] == 0.5
    assert rldeck("edit", run, "--tags", "a, b", "--json")[0]["tags"] == ["a", "b"]
    rldeck("delete", own)
    assert "No run, experiment or sweep" in rldeck("show", run, code=1)
    assert rldeck("restore", run, "--json")[0]["id"] == run

    (tmp_path / "spec.json").write_text(
        json.dumps(spec | {"seeds": [0], "sweep": {"space": {"gamma": [0.5]}}})
    )
    assert rldeck("submit", "spec.json", "--dry-run", "--json")["runs"] == 1
    sweep = rldeck("submit", "spec.json", "--wait", "--json")["id"]
    assert rldeck("sweep", "list", "--json")[0]["counts"] == {"complete": 1}
    assert "On fresh seeds" in rldeck("sweep", "confirm", sweep, "--seeds", "1", "--wait")
    rldeck("sweep", "delete", sweep)
    assert sweep not in rldeck("sweep", "list")

    (tmp_path / "dqn.yml").write_text(
        "CartPole-v1: {n_timesteps: !!float 5e4, policy: MlpPolicy, use_sde: true}"
    )
    printed = rldeck("submit", "dqn.yml", "--env", "cartpole-v1", "--dry-run")
    assert "Not honoured: use_sde." in printed
    assert "  n_steps: 1\n" in printed

    asking = {"_RLDECK_COMPLETE": "complete_bash", "COMP_WORDS": f"rldeck logs {run[:6]}", "COMP_CWORD": "2"}
    assert subprocess.check_output("rldeck", env=stack.environment("web") | asking, text=True) == f"{run}\n"


def test_help_loads_nothing_heavy():
    shown = subprocess.run(
        ["rldeck", "--help"],
        env=base_environment() | {"PYTHONPROFILEIMPORTTIME": "1"},
        capture_output=True,
        text=True,
    )
    loaded = {line.rpartition("|")[2].strip() for line in shown.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"torch", "django", "numpy", "pydantic", "httpx", "rich.console"}
