"""The examples of changing an algorithm, sent to the server and run on a worker."""

import shutil
import subprocess

import pytest
from playwright.sync_api import expect

import rlcore
from rlcore.spec import text
from rldeck import Refused
from tests.rig.browsing import serious_violations
from tests.rig.processes import ROOT

EXAMPLES = ROOT / "examples/change_an_algorithm"
# Slows a training environment down until the test lets go, and changes nothing else.
HELD = """
import functools, itertools, os, time
import gymnasium

steps = functools.cache(itertools.count)

class Held(gymnasium.Wrapper):
    def step(self, action):
        if next(steps()) > 300 and os.path.exists({hold!r}):
            time.sleep(0.03)
        return super().step(action)
"""
SHORT = {"steps": 1200, "seeds": [0], "evaluation": {"every": 0, "episodes": 1}}
QUICK = {
    "attention": {"n_epochs": 2},
    "dynamics": {"learning_starts": 100, "train_freq": 20, "gradient_steps": 1},
    "counts": {"learning_starts": 100, "train_freq": 20, "gradient_steps": 1},
    "my_ppo": {"n_epochs": 2},
}


@pytest.fixture
def folder(tmp_path, hold, stack):
    folder = shutil.copytree(EXAMPLES, tmp_path / "project", ignore=shutil.ignore_patterns("__pycache__"))
    (folder / "held.py").write_text(HELD.format(hold=str(hold.file)))
    return folder


def test_each_example_is_under_30_lines():
    lengths = {file.name: len(file.read_text().splitlines()) for file in EXAMPLES.glob("*.*")}
    assert len(lengths) == 7
    assert max(lengths.values()) < 30, lengths


@pytest.mark.slow
@pytest.mark.parametrize("name", QUICK)
def test_an_example_is_paused_and_resumes_exactly(name, stack, deck, api, folder, hold):
    if name == "my_ppo":
        subprocess.run(["sh", "eject_ppo.sh"], cwd=folder, env=stack.environment("web"), check=True)
        before, after = ((folder / file).read_text().splitlines() for file in ("my_ppo.py.orig", "my_ppo.py"))
        assert sum(old != new for old, new in zip(before, after, strict=True)) == 1
    spec = text.read_file(folder / f"{name}.yaml") | SHORT | {"train_wrappers": ["held:Held"]}
    spec["params"] = spec.get("params", {}) | QUICK[name]
    (run,) = deck.submit(spec, code=folder).runs
    api.wait(run.id, "running", step=200)
    deck.pause(run)
    assert api.wait(run.id, "paused")["step"] < spec["steps"]
    hold.release()
    deck.resume(run)
    (reference,) = deck.submit(deck.run(run).spec).runs
    assert api.outcome(run.id) == api.outcome(reference.id)
    assert deck.run(run).resume == "exact"


@pytest.mark.local
def test_an_encoder_is_checked_by_a_worker_and_loaded_only_on_trust(deck, api, folder, tmp_path, monkeypatch):
    source = (folder / "attention.py").read_text()
    (folder / "wrong.py").write_text(source.replace("tokens.flatten(1)", "tokens"))
    spec = text.read_file(folder / "attention.yaml") | SHORT | {"steps": 256}
    with pytest.raises(Refused, match=r'(?s)shape \(3, 4, 16\).*"wrong.py", line 17.*return tokens'):
        deck.submit(spec | {"params": spec["params"] | {"encoder": "wrong:Attention"}}, code=folder)
    (run,) = deck.wait(deck.submit(spec, code=folder))
    (last,) = deck.snapshots(run)
    with pytest.raises(Refused, match="trust_code=True"):
        deck.download_onnx(last, tmp_path / "policy.onnx")
    monkeypatch.chdir(folder)
    with pytest.raises(rlcore.SnapshotError, match="would import attention:Attention"):
        rlcore.load_policy(deck.download(last, tmp_path))
    assert rlcore.load_policy(deck.download(last, tmp_path), trust_code=True)([0, 0, 0, 0]) in (0, 1)


@pytest.mark.local
def test_the_form_shows_an_extensions_hyperparameters_and_a_fork_changes_them(page, api, folder, tmp_path):
    page.goto(f"{api.url}/launch?algorithm=dqn&steps=300")
    expect(page.locator("#method")).to_contain_text("dqn with double Q-learning and 5-step returns")
    page.set_input_files("#code_file", shutil.make_archive(tmp_path / "sent", "zip", tmp_path, "project"))
    expect(page.get_by_role("button", name="Remove")).to_be_visible()
    page.fill("#extensions", "rnd, counts:CountBonus")
    page.fill("#extensions-countbonus-scale", "-1")
    expect(page.locator("#extensions-countbonus-scale-error")).to_contain_text("0")
    page.fill("#extensions-countbonus-scale", "0.7")
    expect(page.locator("#extensions-countbonus-scale-error")).to_be_empty()
    assert not serious_violations(page)
    page.get_by_role("button", name="Launch").click()
    expect(page.locator("#status .state")).to_have_text("succeeded")
    run = api.get("/runs")["items"][0]
    assert [entry["name"] for entry in run["spec"]["extensions"]] == ["rnd", "counts:CountBonus"]
    assert run["spec"]["extensions"][1]["args"] == {"scale": 0.7, "cell": 0.1}

    page.goto(f"{api.url}/snapshots/{api.snapshots(run['id'])[-1]['id']}/fork")
    expect(page.locator("#extensions-countbonus-scale")).to_have_attribute("placeholder", "0.7")
    expect(page.locator("#extensions-countbonus-cell")).to_have_count(0)
    page.fill("#extensions-countbonus-scale", "0.2")
    page.get_by_role("button", name="Fork").click()
    expect(page.locator("#status .state")).to_have_text("succeeded")
    assert api.get("/runs")["items"][0]["spec"]["extensions"][1]["args"] == {"scale": 0.2, "cell": 0.1}
