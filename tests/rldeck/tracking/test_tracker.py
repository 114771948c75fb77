import math
import signal
import socket
import subprocess
import sys
import uuid
from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

import rldeck
from rldeck.connection import Connection
from rldeck.errors import Unreachable
from tests.rig.processes import Process, wait_for

pytestmark = pytest.mark.local


@pytest.fixture
def name():
    return uuid.uuid4().hex


def spooled(tmp_path):
    return list((tmp_path / "data" / "spool").glob("*"))


def test_points_arrive_during_the_run_and_invalid_input_only_warns(api, environment, tmp_path, caplog):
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
    for warning in ("leaves out the run's env", "'picture'", "leaves out the metric ''", "after finish()"):
        assert warning in caplog.text


def test_a_lost_reply_duplicates_no_run_and_no_point(api, environment, monkeypatch, name):
    post, seen_paths = Connection.post, set()

    def lose_first_reply(connection, path, *rest):
        reply = post(connection, path, *rest)
        if path not in seen_paths:
            seen_paths.add(path)
            raise Unreachable("The reply was lost.")
        return reply

    monkeypatch.setattr(Connection, "post", lose_first_reply)
    monkeypatch.setattr("rldeck.tracking.external.UPLOAD_SECONDS", 0.05)
    run = rldeck.track(name)
    for step in range(50_000):
        run.log({"a": step}, step)
    wait_for(run.finish, "delivery")
    assert (len(seen_paths), api.get("/runs", q=name)["count"]) == (3, 1)
    assert api.curves(run.id) == {"a": ([*range(50_000)],) * 2}


def test_points_are_spooled_while_the_server_hangs_and_sync_uploads_them(
    cli, api, environment, tmp_path, name
):
    script = f"import rldeck; run = rldeck.track('{name}'); run.log({{'a': 5}}, 1); run.finish(timeout=0)"
    with socket.create_server(("127.0.0.1", 0)) as silent:
        unreachable = environment | {"RLDECK_URL": f"http://127.0.0.1:{silent.getsockname()[1]}"}
        result = subprocess.run(
            [sys.executable, "-c", script], env=unreachable, capture_output=True, text=True, check=True
        )
    assert "send them with `rldeck sync`" in result.stderr
    assert "Sent " in cli("sync")
    (run,) = api.get("/runs", q=name)["items"]
    assert (run["state"], api.curves(run["id"]), spooled(tmp_path)) == ("succeeded", {"a": ([1], [5])}, [])


def test_uploads_resume_after_a_server_restart(stack, api, environment, caplog):
    with rldeck.track("outage") as run:
        run.log({"a": 1}, 1)
        wait_for(lambda: run.id and api.curves(run.id), "the first point")
        stack.web.end()
        run.log({"a": 2}, 2)
        stack.web.start()
        wait_for(lambda: api.run(run.id)["step"] == 2, "the second point")
    assert api.curves(run.id) == {"a": ([1, 2], [1, 2])}


def test_sync_skips_a_running_script_and_fails_a_killed_one(cli, api, environment, tmp_path, name):
    script = f"import rldeck, signal; rldeck.track('{name}').log({{'a': 5}}, 1); signal.pause()"
    process = Process([sys.executable, "-c", script], environment, tmp_path / "log")
    (run,) = wait_for(lambda: api.get("/runs", q=f"{name} step=1")["items"], "the point")
    assert "still running" in cli("sync")
    process.end(signal.SIGKILL)
    cli("sync")
    assert "ended without finishing" in api.wait(run["id"], "failed")["error"]
    assert api.curves(run["id"]) == {"a": ([1], [5])}


def test_an_exception_that_ends_the_script_fails_the_run(api, environment, name):
    script = f"import rldeck, sys; rldeck.track('{name}'); "
    script += "assert not {'torch', 'django'} & sys.modules.keys(); 1 / 0"
    subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert api.get("/runs", q=name)["items"][0]["error"] == "ZeroDivisionError: division by zero"


def test_points_still_arrive_when_the_spool_cannot_be_written(api, environment, tmp_path, caplog):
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


def test_a_thousand_metrics_go_in_one_request(api, environment, monkeypatch):
    post, paths = Connection.post, []
    monkeypatch.setattr(Connection, "post", lambda *call: paths.append(call[1]) or post(*call))
    with rldeck.track("wide") as run:
        for step in range(3):
            run.log({f"layer/{number}": number for number in range(1000)}, step)
    listed = api.get(f"/runs/{run.id}/series", limit=1000)["items"]
    assert ([series["count"] for series in listed], len(paths) < 10) == ([3] * 1000, True)


@dataclass
class Optimizer:
    rate: float = 0.1


@dataclass
class Config:
    optimizer: Optimizer
    folder: Path


@pytest.mark.parametrize(
    "params",
    [
        Config(Optimizer(), Path("runs")),
        Namespace(optimizer=Namespace(rate=0.1), folder=Path("runs")),
        {"optimizer": Optimizer(), "folder": "runs"},
    ],
    ids=["dataclass", "namespace", "dict"],
)
def test_params_may_be_nested_objects(api, environment, params):
    with rldeck.track("nested", params=params) as run:
        pass
    assert api.run(run.id)["spec"]["params"] == {"optimizer": {"rate": 0.1}, "folder": "runs"}


def test_files_images_and_videos_arrive_as_they_were(deck, cli, environment, tmp_path, caplog):
    (model := tmp_path / "model.pt").write_text("first")
    frames = [np.full((32, 48, 3), 40 * shade, np.uint8) for shade in range(5)]
    with rldeck.track("media") as run:
        run.log_file(model)
        model.write_text("changed afterwards")
        run.log_image("value", np.array([[0.0, 1.0]]), 10)
        run.log_video("play", iter(frames), 20)
        run.log_image("wrong", np.array([[7.5]]), 10)
        run.log_file(model, "../outside")
    paths = [file.path for file in deck.files(run.id)]
    assert (paths, spooled(tmp_path)) == (["model.pt", "play/step-20.webm", "value/step-10.png"], [])
    assert all(words in caplog.text for words in ("floats from 0 to 1", "a name is a relative path"))
    assert all(path in cli("files", run.id) for path in paths)
    model, video, image = (deck.download_file(run.id, path, tmp_path / "back") for path in paths)
    assert model.read_text() == "first"
    assert np.asarray(Image.open(image)).tolist() == [[[0, 0, 0], [255, 255, 255]]]
    with av.open(video) as container:
        shades = [frame.to_ndarray(format="rgb24").mean() for frame in container.decode(video=0)]
    assert shades == pytest.approx([0, 40, 80, 120, 160], abs=3)
