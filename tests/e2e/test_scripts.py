"""Plain scripts on a worker."""

import json
import zipfile

import pytest

from rldeck import Refused
from tests.rig.processes import ROOT, wait_for

COUNTER = """
import os, sys, time, rldeck

with rldeck.track(params={"gain": 1}) as run:
    file = run.folder / "state" / "count"
    count = int(file.read_text()) if run.resumed else 0
    assert count == run.first_step
    while count < run.steps:
        count += 1
        run.log({"eval/return": count * run.params["gain"]}, count)
        if count > 25 and os.path.exists(sys.argv[1]):
            time.sleep(0.05)
        if run.should_save:
            file.parent.mkdir(exist_ok=True)
            file.write_text(str(count))
            run.saved()
"""
BATCH_STYLE = """
import os, pathlib, signal, sys

file = pathlib.Path(os.environ["RLDECK_FILES"], "note")
if file.exists():
    sys.exit(print("found", file.read_text()))
signal.signal(signal.SIGTERM, lambda *_: sys.exit(file.write_text("seed " + os.environ["RLDECK_SEED"]) and 0))
print("ready")
signal.pause()
"""


@pytest.fixture
def script(deck, tmp_path):
    def submit(source, arguments="", **spec):
        (tmp_path / "code").mkdir(exist_ok=True)
        (tmp_path / "code" / "train.py").write_text(source)
        spec = {"command": f"python train.py {arguments}", **spec}
        return (deck.submit_sweep if "sweep" in spec else deck.submit)(spec, code=tmp_path / "code")

    return submit


@pytest.mark.slow
def test_a_script_is_paused_killed_extended_and_forked_with_no_point_lost_or_doubled(
    stack, deck, api, script, hold, tmp_path
):
    (run,) = script(COUNTER, str(hold.file), steps=3000, snapshots={"every": 20, "keep": "last"}).runs
    api.wait(run.id, "running", step=30)
    deck.pause(run)
    step = api.wait(run.id, "paused")["step"]
    saved = deck.snapshots(run)[-1]
    deck.pin(saved)
    assert zipfile.ZipFile(deck.download(saved, tmp_path)).read("state/count") == str(step).encode()
    with pytest.raises(Refused, match="a script's own files"):
        deck.evaluate(saved)

    deck.resume(run)
    api.wait(run.id, "running", step=step + 3)
    stack.workers["main"].trainers()[0].children()[0].kill()
    api.wait(run.id, "running", attempt=3)
    hold.release()
    ended = api.wait(run.id)
    assert (ended["kind"], ended["resume"]) == ("script", "approximate")
    deck.resume(run, steps=3010)
    (fork,) = deck.fork(saved, {"gain": -1}, steps=step + 2).runs
    api.wait(run.id, step=3010)
    api.wait(fork.id)
    assert deck.metric(run, "eval/return").values.tolist() == list(range(1, 3011))
    assert deck.metric(fork, "eval/return").values[-3:].tolist() == [step, -step - 1, -step - 2]


@pytest.mark.local
def test_a_script_that_knows_nothing_of_rldeck_gets_sigterm_and_its_files_back(deck, api, script):
    (run,) = script(BATCH_STYLE, seeds=[7]).runs
    wait_for(lambda: "ready" in api.log(run.id), "the script")
    deck.pause(run)
    api.wait(run.id, "paused")
    deck.resume(run)
    assert "found seed 7" in "".join(deck.log(run, follow=True))
    assert deck.run(run).state == "succeeded"


def test_a_script_gets_its_params_as_words_and_no_credentials(stack, api, script):
    source = "import json, os, sys; print(json.dumps([sys.argv[1:], dict(os.environ)]))"
    params = {"note": "a b; $(true)", "arch": [1, 2]}
    (run,) = script(source, "--note={note} {arch} {seed} {other}", params=params).runs
    api.wait(run.id)
    words, variables = json.loads(api.log(run.id).splitlines()[-1])
    assert words == ["--note=a b; $(true)", "[1, 2]", "0", "{other}"]
    ours = {name for name in variables if name.startswith(("RLDECK_", "AWS_", "DJANGO_"))}
    assert ours == {f"RLDECK_{name}" for name in ("RUN", "SEED", "FILES", "PLUGINS", "CACHE")}
    assert not {stack.api.token, *stack.backend.variables.values()} & set(variables.values())


@pytest.mark.local
def test_a_script_that_saved_nothing_starts_again_and_is_not_called_exact(deck, api, script, hold):
    source = "import os, sys, time\nprint('ready')\nwhile os.path.exists(sys.argv[1]): time.sleep(0.05)"
    (run,) = script(source, str(hold.file)).runs
    wait_for(lambda: "ready" in api.log(run.id), "the script")
    deck.pause(run)
    api.wait(run.id, "paused")
    hold.release()
    deck.resume(run)
    assert (api.wait(run.id)["resume"], deck.snapshots(run)) == ("approximate", [])


@pytest.mark.local
def test_a_script_that_breaks_fails_with_the_cause(deck, script):
    failures = {
        "The script exited with code 3.": script("raise SystemExit(3)"),
        "KeyError: 'x'": script("import rldeck\nwith rldeck.track(): {}['x']"),
        "The command cannot be started: no-such-program": deck.submit({"command": "no-such-program"}),
    }
    for message, experiment in failures.items():
        (run,) = deck.wait(experiment)
        assert (run.state, run.error[: len(message)]) == ("failed", message)


@pytest.mark.local
def test_scripts_are_halved_like_any_run(deck, script):
    search = {"space": {"gain": [1, 2]}, "halving": {"first": 10, "factor": 2}}
    sweep = deck.wait_for_sweep(script(COUNTER, "none", steps=20, sweep=search))
    assert [(trial.state, trial.score) for trial in sweep.trials] == [("complete", 40), ("stopped", 10)]
    assert sweep.steps_taken == 30


@pytest.mark.slow
def test_the_stable_baselines3_example_carries_on_from_its_files(deck, api):
    folder = ROOT / "examples/sb3_script"
    spec = {"command": "python train.py", "steps": 128, "params": {"n_steps": 128, "n_epochs": 1}}
    assert deck.check(folder / "experiment.yaml")["spec"]["command"] == spec["command"]
    (run,) = deck.submit(spec, code=folder).runs
    api.wait(run.id)
    deck.resume(run, steps=256)
    api.wait(run.id, step=256)
    assert deck.metric(run, "eval/return").steps.tolist() == [128, 256]
    assert deck.metric(run, "rollout/ep_rew_mean").steps.tolist() == [128, 256]
