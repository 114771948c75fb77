import math
import re
import signal
import socket
import subprocess
import sys
import uuid

import numpy as np
import pytest

import rldeck
from rldeck.connection import Connection
from rldeck.errors import Unreachable
from tests.rig.processes import Process, base_environment, wait_for

pytestmark = pytest.mark.local


@pytest.fixture
def environment(stack, tmp_path, monkeypatch):
    own = {"RLDECK_URL": stack.url, "RLDECK_TOKEN": stack.api.token, "RLDECK_DATA": str(tmp_path / "data")}
    for name, value in own.items():
        monkeypatch.setenv(name, value)
    return base_environment() | own


@pytest.fixture
def name():
    return uuid.uuid4().hex


def spooled(tmp_path):
    return list((tmp_path / "data" / "spool").glob("*"))


def command(environment, *arguments):
    return subprocess.run(["rldeck", *arguments], env=environment, capture_output=True, text=True)


def test_points_arrive_while_it_runs_and_nothing_odd_raises(api, environment, tmp_path, caplog):
    params = {"rate": np.float32(0.5), "activation": math.tanh, "sizes": (8, 8), "clip": math.inf}
    with rldeck.track("odd", seed=np.int64(3), env="x" * 999, params=params) as run:
        run.log({"a": np.float64(1)}, 1)
        wait_for(lambda: run.id and api.curves(run.id), "the first point")
        run.log({"a": math.nan, "picture": np.zeros((2, 2)), "": 1, "b": True}, np.int64(2))
        for metrics, step in [(None, 3), ({"a": 1}, -1), ({"a": 1}, math.nan), ({"a": "text"}, 3)]:
            run.log(metrics, step)
    run.log({"a": 1}, 4)
    assert api.curves(run.id) == {"a": ([1, 2], [1, "NaN"]), "b": ([2], [1])}
    stored = api.run(run.id)
    assert (stored["state"], stored["seed"], spooled(tmp_path)) == ("succeeded", 3, [])
    assert stored["spec"]["params"] == {"rate": 0.5, "activation": "tanh", "sizes": [8, 8], "clip": "inf"}
    for said in ("leaves out the run's env", "'picture'", "leaves out the metric ''", "after finish()"):
        assert said in caplog.text


def test_a_lost_reply_doubles_no_run_and_no_point(api, environment, monkeypatch, name):
    sound, heard = Connection.post, set()

    def forgetful(connection, path, *rest):
        reply = sound(connection, path, *rest)
        if path not in heard:
            heard.add(path)
            raise Unreachable("The reply was lost.")
        return reply

    monkeypatch.setattr(Connection, "post", forgetful)
    monkeypatch.setattr("rldeck.tracking.outside.SEND_SECONDS", 0.05)
    run = rldeck.track(name)
    for step in range(50_000):
        run.log({"a": step}, step)
    wait_for(run.finish, "delivery")
    assert (len(heard), api.get("/runs", q=name)["count"]) == (3, 1)
    assert api.curves(run.id) == {"a": ([*range(50_000)],) * 2}


def test_it_spools_while_the_server_hangs_and_sync_sends_it_later(stack, api, environment, tmp_path, name):
    script = f"import rldeck; run = rldeck.track('{name}'); run.log({{'a': 5}}, 1); run.finish(timeout=0)"
    with socket.create_server(("127.0.0.1", 0)) as silent:
        away = environment | {"RLDECK_URL": f"http://127.0.0.1:{silent.getsockname()[1]}"}
        done = subprocess.run(
            [sys.executable, "-c", script], env=away, capture_output=True, text=True, check=True
        )
    assert "send them with `rldeck sync`" in done.stderr
    assert "Sent " in command(environment, "sync").stdout
    (run,) = api.get("/runs", q=name)["items"]
    assert (run["state"], api.curves(run["id"]), spooled(tmp_path)) == ("succeeded", {"a": ([1], [5])}, [])


def test_it_carries_on_when_the_server_is_back(stack, api, environment, caplog):
    with rldeck.track("outage") as run:
        run.log({"a": 1}, 1)
        wait_for(lambda: run.id and api.curves(run.id), "the first point")
        stack.web.end()
        run.log({"a": 2}, 2)
        stack.web.start()
        wait_for(lambda: api.run(run.id)["step"] == 2, "the second point")
    assert api.curves(run.id) == {"a": ([1, 2], [1, 2])}


def test_sync_leaves_a_living_script_alone_and_fails_a_killed_one(api, environment, tmp_path, name):
    script = f"import rldeck, signal; rldeck.track('{name}').log({{'a': 5}}, 1); signal.pause()"
    process = Process([sys.executable, "-c", script], environment, tmp_path / "log")
    (run,) = wait_for(lambda: api.get("/runs", q=f"{name} step=1")["items"], "the point")
    assert "still running" in command(environment, "sync").stdout
    process.end(signal.SIGKILL)
    assert command(environment, "sync").returncode == 0
    assert "ended without finishing" in api.wait(run["id"], "failed")["error"]
    assert api.curves(run["id"]) == {"a": ([1], [5])}


def test_an_exception_that_ends_the_script_fails_the_run(api, environment, name):
    script = f"import rldeck, sys; rldeck.track('{name}'); "
    script += "assert not {'torch', 'django'} & sys.modules.keys(); 1 / 0"
    subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert api.get("/runs", q=name)["items"][0]["error"] == "ZeroDivisionError: division by zero"


def test_with_no_disk_points_still_arrive(api, environment, tmp_path, caplog):
    (tmp_path / "data").write_text("a file where the folder should be")
    with rldeck.track("diskless") as run:
        run.log({"a": 1}, 1)
    assert (api.curves(run.id), "cannot spool to disk" in caplog.text) == ({"a": ([1], [1])}, True)


def test_points_of_a_run_that_was_cancelled_stay_on_disk(api, environment, tmp_path):
    run = rldeck.track("cancelled")
    api.post(f"/runs/{wait_for(lambda: run.id, 'the run')}/cancel")
    run.log({"a": 12345}, 1)
    assert not run.finish()
    (kept,) = spooled(tmp_path)
    assert (kept.suffix, "12345" in kept.read_text()) == (".refused", True)


def test_the_stable_baselines3_logger_reports_what_its_own_files_have(api, environment, tmp_path, name):
    import gymnasium
    from stable_baselines3 import PPO
    from stable_baselines3.common.callbacks import EvalCallback
    from stable_baselines3.common.monitor import Monitor

    model = PPO("MlpPolicy", "CartPole-v1", n_steps=128, n_epochs=1, seed=0, device="cpu")
    with rldeck.track("sb3") as run:
        model.set_logger(rldeck.sb3_logger(run, str(tmp_path / name / "good"), ["csv"]))
        model.learn(512, EvalCallback(Monitor(gymnasium.make("CartPole-v1")), eval_freq=200, verbose=0))
    tracked = api.curves(run.id)
    assert (tracked["rollout/ep_rew_mean"][0], tracked["eval/return"][0]) == (
        [128, 256, 384, 512],
        [200, 400],
    )

    (tmp_path / name / "bad").mkdir()
    (tmp_path / name / "bad" / "monitor.csv").write_text("nothing")
    first, again = (command(environment, "import", tmp_path / name) for _ in range(2))
    assert (first.returncode, "bad: monitor.csv has no header row" in first.stderr) == (1, True)
    (run_id,) = set(re.findall(r"/runs/(\w+)", first.stdout + again.stdout))
    imported = api.curves(run_id)
    assert imported.keys() >= tracked.keys() >= {"train/value_loss", "train/approx_kl"}
    for metric, (steps, values) in tracked.items():
        assert imported[metric] == (steps, pytest.approx(values))
