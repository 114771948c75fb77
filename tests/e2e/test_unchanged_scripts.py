"""Scripts that have never heard of rldeck: their files, logs, variables and checkpoints."""

import pytest

from rlcore.spec import text
from rldeck import Refused
from tests.rig.processes import ROOT, wait_for

EXAMPLES = ROOT / "examples/unchanged_scripts"
WRITER = """
import os, pathlib, sys, time

for folder in ("out", "__pycache__", ".cache"):
    os.mkdir(folder)
    pathlib.Path(folder, "model.pt").write_text("weights")
os.symlink("train.py", "link")
pathlib.Path("notes.txt").write_text("changed")
with open("out/progress.csv", "w", buffering=1) as log:
    log.write("global_step,gain\\n100,1.5\\n200,2.5\\n")
    while os.path.exists(sys.argv[1]):
        time.sleep(0.05)
    log.write("300,3.5\\n")
sys.exit(int(sys.argv[2]))
"""
SECRET = "correct-horse-battery"


@pytest.fixture
def script(deck, tmp_path):
    def submit(source, arguments="", **spec):
        (code := tmp_path / "code").mkdir(exist_ok=True)
        (code / "train.py").write_text(source)
        (code / "notes.txt").write_text("as it was sent")
        return deck.submit({"command": f"python train.py {arguments}", **spec}, code=code).runs[0]

    return submit


@pytest.mark.parametrize(
    "ending",
    ["succeeded", *(pytest.param(state, marks=pytest.mark.local) for state in ("failed", "cancelled"))],
)
def test_its_logs_are_live_curves_and_its_files_are_kept_however_it_ends(
    deck, api, script, hold, tmp_path, ending
):
    run = script(WRITER, f"{hold.file} {int(ending == 'failed')}")
    api.wait(run.id, "running", step=200)
    assert api.curves(run.id) == {"gain": ([100, 200], [1.5, 2.5])}
    deck.cancel(run) if ending == "cancelled" else hold.release()
    assert api.wait(run.id, ending)["step"] == (200 if ending == "cancelled" else 300)
    files = {file.path: deck.download_file(run, file, tmp_path).read_text() for file in deck.files(run)}
    assert files.pop("out/progress.csv").startswith("global_step,gain\n100,1.5\n")
    assert files == {"notes.txt": "changed", "out/model.pt": "weights"}
    assert deck.files_left_out(run).keys() == {".cache/", "__pycache__/", "link"}
    assert "Not kept: link. It is a link." in api.log(run.id)


@pytest.mark.local
def test_a_secret_reaches_the_script_and_never_the_server(stack, deck, api, script):
    source = (
        "import os\nkey = os.environ['HUB_TOKEN']\nprint(os.environ['RUN_NAME'], key, len(key))\n"
        "open('config.txt', 'w').write(key)\nopen('harmless.txt', 'w').write('x')"
    )
    spec = {"env_vars": {"RUN_NAME": "walk-{seed}"}, "secrets": "HUB_TOKEN", "seeds": [4]}
    run = script(source, **spec)
    assert "has no secret HUB_TOKEN" in api.wait(run.id, "failed")["error"]
    stack.drain("main")
    stack.start_http_worker("node", 1, RLDECK_SCRIPT_SECRET_HUB_TOKEN=SECRET)
    deck.resume(run)
    api.wait(run.id)
    assert f"walk-4 [HUB_TOKEN] {len(SECRET)}" in api.log(run.id)
    assert [file.path for file in deck.files(run)] == ["harmless.txt"]
    assert deck.files_left_out(run) == {"config.txt": "It holds the secret HUB_TOKEN."}
    stored = [file for file in stack.backend.data_folder("web").rglob("*") if file.is_file()]
    assert stored
    assert not any(SECRET.encode() in file.read_bytes() for file in stored if file.exists())
    with pytest.raises(Refused, match="looks like a secret"):
        script(source, env_vars={"HUB_TOKEN": SECRET})


LATE_SAVER = """
import os, pathlib, signal, sys, time

hold, saves = sys.argv[1:3]
state, log = pathlib.Path("state"), open("progress.csv", "w", buffering=1)
log.write("global_step,gain\\n")
if state.exists():
    print("Going on from", state.read_text())
    log.write("1000,9\\n")
    sys.exit()
if saves == "on-sigterm":
    signal.signal(signal.SIGTERM, lambda *_: (state.write_text("200"), sys.exit()))
log.write("100,1\\n")
while os.path.exists(hold):
    time.sleep(0.05)
log.write("200,2\\n") if saves == "on-sigterm" else state.write_text("100")
signal.pause()
"""


@pytest.mark.local
@pytest.mark.parametrize(("saves", "step"), [("by-itself", 100), ("on-sigterm", 200)])
def test_a_sweep_waits_for_a_first_checkpoint_that_follows_the_rung(deck, api, hold, tmp_path, saves, step):
    (code := tmp_path / "code").mkdir()
    (code / "train.py").write_text(LATE_SAVER)
    spec = {"command": f"python train.py {hold.file} {saves} {{rate}}", "checkpoint_files": "state"}
    search = {"space": {"rate": [1, 2]}, "metric": "gain", "halving": {"first": 100, "factor": 10}}
    sweep = deck.submit_sweep(spec | {"steps": 1000, "sweep": search}, code=code)
    trial = wait_for(
        lambda: next((one for one in deck.sweep(sweep).trials if one.experiment), None), "a trial"
    )
    api.wait(deck.experiment(trial.experiment).runs[0].id, "running", step=100)
    hold.release()
    assert deck.wait_for_sweep(sweep).best[0].experiment == trial.experiment
    assert f"Going on from {step}" in api.log(deck.experiment(trial.experiment).runs[0].id)


def example(name, **changes):
    return text.read_file(EXAMPLES / name) | changes


@pytest.mark.slow
def test_the_cleanrl_style_example_is_swept_on_a_grid_and_refused_for_halving(deck):
    spec = example("vpg.yaml", steps=300)
    with pytest.raises(Refused, match=r"nothing shows that the script can.*checkpoint_files"):
        deck.submit_sweep(spec | {"sweep": spec["sweep"] | {"halving": {"first": 100}}}, code=EXAMPLES)
    sweep = deck.wait_for_sweep(deck.submit_sweep(spec, code=EXAMPLES))
    assert [trial.state for trial in sweep.trials] == ["complete"] * 4
    for trial in sweep.trials:
        run = deck.run(deck.experiment(trial.experiment).runs[0])
        returns = deck.metric(run, "episode/return")
        assert (run.spec["algorithm"], run.spec["env"]) == ("vpg", "CartPole-v1")
        assert returns.steps.tolist() == returns.values.cumsum().tolist()
        assert (trial.score, run.step) == (pytest.approx(returns.values.mean()), returns.steps[-1])
        assert any(file.path.endswith("/policy.pt") for file in deck.files(run))


@pytest.mark.slow
def test_the_stable_baselines3_example_is_halved_and_goes_on_from_its_own_checkpoint(deck, api):
    spec = example("sb3_ppo.yaml", steps=5120)
    spec["sweep"]["halving"] = {"first": 512, "factor": 10}
    spec["command"] += " --save-every 512"
    sweep = deck.wait_for_sweep(deck.submit_sweep(spec, code=EXAMPLES))
    assert sorted(trial.state for trial in sweep.trials) == ["complete", "stopped", "stopped", "stopped"]
    (best,) = deck.experiment(sweep.best[0].experiment).runs
    assert "--load model.zip" in api.log(best.id)
    assert deck.metric(best, "rollout/ep_rew_mean").steps.tolist() == list(range(512, 5121, 512))
    assert "model.zip" in [file.path for file in deck.files(best)]
