"""A user's folder, sent to the server and run on a worker."""

import shutil
import subprocess
import zipfile

import pytest
from playwright.sync_api import expect

import rlcore
from rldeck import Refused
from tests.rig.browsing import serious_violations
from tests.rig.processes import ROOT
from tests.training import tiny_spec

SPEC = {
    "algorithm": "reinforce:Reinforce",
    "env": "worker:HeldMaze",
    "env_args": {"max_episode_steps": 30},
    "steps": 3000,
    "params": {"n_steps": 100},
    "evaluation": {"every": 0, "episodes": 3},
}
# Named as one of rldeck's own packages is.
WORKER = """
import os, time, maze

class HeldMaze(maze.Maze):
    taken = 0

    def step(self, action):
        self.taken += 1
        if self.taken > 300 and os.path.exists({hold!r}):
            time.sleep(0.01)
        return super().step(action)
"""


@pytest.fixture
def folder(tmp_path, hold):
    folder = shutil.copytree(ROOT / "examples/own_code", tmp_path / "project")
    (folder / "worker.py").write_text(WORKER.format(hold=str(hold.file)))
    return folder


@pytest.mark.slow
def test_own_code_resumes_forks_and_plays_from_what_was_stored(
    deck, api, folder, hold, tmp_path, monkeypatch
):
    spec = SPEC | {"wrappers": [{"gymnasium.wrappers:ClipReward": {"max_reward": 0.5}}]}
    (run,) = deck.submit(spec, code=folder).runs
    (folder / "maze.py").rename(tmp_path / "maze.py")
    api.wait(run.id, "running", step=300)
    deck.pause(run)
    assert deck.wait(run)[0].state == "paused"
    (middle,) = [snapshot for snapshot in deck.snapshots(run) if snapshot.step == deck.run(run).step]
    hold.release()
    deck.resume(run)
    (fork,) = deck.fork(middle, {"subprocess_envs": True}).runs
    (reference,) = deck.submit(deck.run(run).spec).runs
    assert api.outcome(run.id) == api.outcome(reference.id) == api.outcome(fork.id)
    assert deck.run(run).resume == "exact"
    assert 0.4 < deck.metric(run, "episode/shaped_return").values.max() <= 0.5
    assert deck.metric(run, "episode/return").values.max() > 0.5

    last = deck.snapshots(run)[-1]
    assert sum(deck.evaluate(last).returns) / 3 == deck.run(run).eval_return
    with pytest.raises(Refused, match="shaped by this"):
        deck.fork(middle, {"width": 5})
    with pytest.raises(Refused, match="trust_code=True"):
        deck.download_onnx(last, tmp_path / "policy.onnx")
    monkeypatch.chdir(folder)
    with pytest.raises(rlcore.SnapshotError, match="would import reinforce:Reinforce"):
        rlcore.load_policy(deck.download(last, tmp_path))
    assert rlcore.load_policy(deck.download(last, tmp_path), trust_code=True)(0) in range(4)


@pytest.mark.local
def test_a_mistake_is_refused_with_the_users_own_traceback(deck, api, folder):
    (folder / "typo.py").write_text(
        "import maze\n\nclass Env(maze.Maze):\n    def step(self, a):\n        self.nope\n"
    )
    (folder / "crash.py").write_text("import os\nos.abort()")
    code, runs_before = deck.send_code(folder), api.get("/runs")["count"]
    mistakes = {
        "maze has no class or function named Mase. Did you mean Maze?": {"env": "maze:Mase"},
        "No module named 'mace'": {"env": "mace:Maze"},
        'File "typo.py", line 5, in step\n    self.nope': {"env": "typo:Env"},
        "params.widht: Unknown key. Did you mean width?": {"params": {"widht": 3}},
        "is no rlcore.Algorithm: it lacks name": {"algorithm": "maze:Maze"},
        "crashed with SIGABRT": {"env": "crash:Env"},
    }
    for message, mistake in mistakes.items():
        with pytest.raises(Refused) as refusal:
            deck.submit(SPEC | mistake | {"code": code})
        assert message in str(refusal.value)
        assert "rlcore/" not in str(refusal.value)
    assert api.get("/runs")["count"] == runs_before
    checked = deck.check(SPEC | {"code": code})
    assert (checked["action_space"], checked["params_schema"]["properties"]["width"]["default"]) == (
        "Discrete(4)",
        32,
    )


@pytest.mark.local
def test_code_that_was_not_sent_is_named_as_the_likely_cause(deck):
    with pytest.raises(Refused, match=r"No module named 'maze'\. No code was sent: give --code"):
        deck.submit(tiny_spec(env="maze:Maze"))


def test_a_run_that_logs_too_many_names_fails_and_stores_none_of_them(deck, api, folder, hold):
    hold.release()
    (folder / "chatty.py").write_text(
        "from reinforce import Reinforce\n\nclass Chatty(Reinforce):\n    def iterate(self, sampler):\n"
        "        return super().iterate(sampler) | {f'n{index}': 0 for index in range(2001)}\n"
    )
    (run,) = deck.submit(SPEC | {"algorithm": "chatty:Chatty"}, code=folder).runs
    assert api.wait(run.id, "failed")["error"] == "A run may have 2,000 metrics at most."
    assert "train/n0" not in deck.metric_names(run)


@pytest.mark.slow
def test_requirements_are_installed_once_and_apart_from_the_worker(stack, deck, api, tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    with zipfile.ZipFile(folder / "gravity-1.2-py3-none-any.whl", "w") as wheel:
        wheel.writestr("gravity.py", "from gymnasium.envs.classic_control import CartPoleEnv as Env")
        wheel.writestr(
            "gravity-1.2.dist-info/METADATA", "Metadata-Version: 2.1\nName: gravity\nVersion: 1.2\n"
        )
        wheel.writestr("gravity-1.2.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("gravity-1.2.dist-info/RECORD", "")
    (folder / "requirements.txt").write_text("--no-index\n./gravity-1.2-py3-none-any.whl\nnumpy\n")
    spec = tiny_spec(env="gravity:Env")
    (run,) = deck.submit(spec, code=folder).runs
    assert api.wait(run.id)["runtime"]["packages"] == "gravity-1.2"
    assert "Installing" not in api.log(run.id)
    with pytest.raises(Refused, match="No module named 'gravity'"):
        deck.submit(spec)
    (folder / "requirements.txt").write_text("--no-index\nno-such-thing\n")
    with pytest.raises(Refused, match=r"requirements cannot be installed.*no-such-thing"):
        deck.submit(spec, code=folder)


@pytest.mark.local
def test_the_form_takes_a_zip_and_shows_the_codes_hyperparameters(page, api, folder, hold, tmp_path):
    hold.release()
    (folder / "broken.py").write_text("raise ValueError('<b>bad</b>')")
    page.goto(f"{api.url}/launch")
    page.fill("#name", "kept")
    page.set_input_files("#code_file", shutil.make_archive(tmp_path / "sent", "zip", tmp_path, "project"))
    expect(page.get_by_role("button", name="Remove")).to_be_visible()
    page.check("#own")
    page.fill("#own-algorithm", "broken:Thing")
    expect(page.locator("#traceback")).to_contain_text("raise ValueError('<b>bad</b>')")
    page.fill("#own-algorithm", "reinforce:Reinforce")
    expect(page.locator("#params-n_steps")).to_have_attribute("placeholder", "500")
    page.fill("#params-n_steps", "50")
    page.fill("#steps", "100")
    page.fill("#env", "maze:Maze")
    page.get_by_text("Evaluation, stopping").click()
    page.fill("#env_args", "{max_episode_steps: 20}")
    expect(page.locator("#spaces")).to_contain_text("one of 25")
    assert not serious_violations(page)
    page.get_by_role("button", name="Launch").click()
    expect(page.locator("#status .state")).to_have_text("succeeded")
    expect(page.locator("h1")).to_contain_text("kept")
    page.get_by_role("link", name="Clone").click()
    expect(page.locator("#params-n_steps")).to_have_value("50")
    page.go_back()
    page.locator("a[href^='/code/']").click()
    expect(page.get_by_text("reinforce.py")).to_be_visible()


@pytest.mark.local
def test_the_example_learns_and_its_commit_is_kept(stack, api, tmp_path):
    folder = shutil.copytree(ROOT / "examples/own_code", tmp_path / "project")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for words in (["init"], ["add", "."], ["commit", "-m", "first"]):
        subprocess.run([*git, *words], cwd=folder, check=True, capture_output=True)
    with (folder / "maze.py").open("a") as file:
        file.write("# changed\n")
    command = ["rldeck", "submit", "experiment.yaml", "--code", ".", "--set", "seeds=[0]", "--wait"]
    subprocess.run(command, cwd=folder, env=stack.environment("web"), check=True)
    run = api.get("/runs")["items"][0]
    code = api.get(f"/code/{run['spec']['code']}")
    assert (
        code["commit"] == subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=folder, text=True).strip()
    )
    assert "+# changed" in code["diff"]
    # Acting at random scores about -0.2.
    assert run["eval_return"] > 0.6
    assert len((folder / "reinforce.py").read_text().splitlines()) < 100


TRACKING_WRAPPER = """
import gymnasium, rldeck

class Tracked(gymnasium.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.tracker, self.taken = rldeck.track("a run of its own"), 0

    def step(self, action):
        self.taken += 1
        self.tracker.log({"action": action, "episode/return": -1}, self.taken)
        return super().step(action)
"""


@pytest.mark.local
def test_track_in_a_wrapper_joins_the_run_and_a_resume_doubles_no_point(deck, api, hold, tmp_path):
    (code := tmp_path / "code").mkdir()
    (code / "tracking.py").write_text(TRACKING_WRAPPER)
    spec = hold.spec(steps=1600, train_wrappers=["tracking:Tracked"])
    runs_before = api.get("/runs")["count"]
    (run,) = deck.submit(spec, code=code).runs
    api.wait(run.id, "running", step=1000)
    api.post(f"/runs/{run.id}/pause")
    api.wait(run.id, "paused")
    hold.release()
    api.post(f"/runs/{run.id}/resume")
    curves = api.outcome(run.id).curves
    assert (api.run(run.id)["resume"], api.get("/runs")["count"]) == ("exact", runs_before + 1)
    assert sorted(curves["action"][0]) == sorted(2 * list(range(1, 801)))
    assert set(curves["tracked/episode/return"][1]) == {-1}
    assert -1 not in curves["episode/return"][1]
