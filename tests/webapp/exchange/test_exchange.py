"""Imports and exports, against the libraries whose files they are."""

import csv
import io
import math
import zipfile

import numpy as np
import pyarrow.parquet
import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.logs import START, monitor
from webapp.metrics import series
from webapp.runs.models import Run

pytestmark = pytest.mark.filterwarnings("ignore:StreamingHttpResponse must consume")

HOSTILE = '=1+1 <script>../x,"\n中文'
MONITOR = '#{"t_start": 1700000000.5, "env_id": "CartPole-v1"}\nr,l,t\n21.5,21,0.25\n-1234.5,1200,1.5\n'


@pytest.fixture(scope="module")
def sb3_logs(tmp_path_factory):
    """The folder of a real Stable-Baselines3 run, and the return of each of its episodes."""
    import gymnasium
    from stable_baselines3 import PPO
    from stable_baselines3.common.logger import configure
    from stable_baselines3.common.monitor import Monitor

    folder = tmp_path_factory.mktemp("sb3")
    env = Monitor(gymnasium.make("CartPole-v1"), str(folder))
    model = PPO("MlpPolicy", env, n_steps=128, n_epochs=1, seed=0, device="cpu")
    model.set_logger(configure(str(folder), ["csv", "tensorboard"]))
    model.learn(512).logger.close()
    env.close()
    return folder, env.get_episode_rewards()


@pytest.fixture
def send(client):
    def send(files, **fields):
        uploads = [
            SimpleUploadedFile(name, content.encode() if isinstance(content, str) else content)
            for name, content in files.items()
        ]
        return client.post("/api/v1/imports", {"files": uploads} | fields).json()

    return send


def stored(reply):
    run_id = reply["run"]["id"]
    read = {name: series.read(run_id, name) for name in series.counts(run_id)}
    return {name: (points.steps.tolist(), points.json_values()) for name, points in read.items()}


def files_in(folder, pattern="*"):
    return {path.name: path.read_bytes() for path in folder.glob(pattern)}


def tensorboard_reads(folder):
    events = EventAccumulator(str(folder), {"scalars": 0}, purge_orphaned_data=False).Reload()
    return {
        name: (
            [event.step for event in events.Scalars(name)],
            [event.value for event in events.Scalars(name)],
        )
        for name in events.Tags()["scalars"]
    }


def test_stable_baselines3s_three_files(send, sb3_logs):
    folder, returns = sb3_logs
    theirs = tensorboard_reads(folder)
    assert stored(send(files_in(folder, "events*"), folder="events")) == theirs
    progress = stored(send(files_in(folder, "progress.csv"), project="another"))
    for name, (steps, values) in theirs.items():
        assert progress[name] == (steps, pytest.approx(values, rel=1e-6))
    whole = send(files_in(folder))
    assert stored(whole)["episode/return"] == (np.cumsum(returns).tolist(), returns)
    assert (whole["run"]["spec"]["env"], whole["run"]["state"], whole["run"]["step"]) == (
        "CartPole-v1",
        "succeeded",
        512,
    )


def test_the_progress_files_of_openai_baselines_and_garage(send):
    baselines = "eprewmean,fps,misc/time_elapsed,misc/total_timesteps\nnan,900,2.5,2048\n24.5,910,4.9,4096\n"
    garage = "Evaluation/AverageReturn,TotalEnvSteps,Evaluation/Iteration\r\n18.2,4010,0\r\n30.5,8033,1\r\n"
    assert stored(send({"progress.csv": baselines}))["eprewmean"] == ([2048, 4096], ["NaN", 24.5])
    assert stored(send({"progress.csv": garage}))["Evaluation/AverageReturn"] == ([4010, 8033], [18.2, 30.5])


def test_the_monitors_of_parallel_environments_merge_by_the_clock(send):
    later = '# {"t_start": 1700000001.0, "env_id": "CartPole-v1"}\nr,l,t\n7,7,0.5\n'
    merged = stored(send({"0.0.monitor.csv": MONITOR, "0.1.monitor.csv": later}))
    assert merged["episode/return"] == ([21, 28, 1228], [21.5, 7, -1234.5])


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + MONITOR.replace("\n", "\r\n"),
        '"#{""t_start"": 1700000000.5";" ""env_id"": ""CartPole-v1""}";\n'
        "r;l;t\n21,5;21;0,25\n-1234,5;1200;1,5\n",
        'My best run,,\n\nR,L,T,\n21.5,21,0.25,\n,,,\n"-1,234.50","1,200",1.5,\n',
        "t\tr\tl\n0.25\t2.15E+01\t21\n1.5\t\N{MINUS SIGN}1234.5\t1200",
    ],
)
def test_a_csv_from_a_spreadsheet_gives_the_same_points(send, saved):
    assert stored(send({"Monitor (1).CSV": saved}, project="a")) == stored(
        send({"monitor.csv": MONITOR}, project="b")
    )


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("monitor.csv", "r;l;t\n1.234;21;2\n", "line 2: '1.234' may be a fraction or thousands"),
        ("monitor.csv", "r;l;t\n21.5;21;0,25\n", "use different decimal marks"),
        ("monitor.csv", "r,l,t\n9,9,1\n21.Mai,21,2\n", "line 3: r is '21.Mai', which is no number"),
        ("monitor.csv", "r,l,t\n21,5,21,0,25\n", "line 2: it has more cells than the header"),
        ("monitor.csv", MONITOR.encode("utf-16"), "is not UTF-8"),
        ("monitor.csv", "r,l,t\n", "There are no points"),
        ("progress.csv", "loss,fps\n1,2\n", "no header row with a column of steps"),
        ("events.out.tfevents.1", "some text, of more than a record's head", "is no TensorBoard event file"),
        ("model.zip", "x", "no kind of log that rldeck reads"),
    ],
)
def test_what_is_ambiguous_or_broken_names_its_cause_and_stores_nothing(send, name, content, cause):
    assert cause in send({name: content})["detail"]
    assert not Run.objects.exists()


def test_an_event_file_that_is_still_growing_is_read_and_then_extended(send, sb3_logs):
    ((name, content),) = files_in(sb3_logs[0], "events*").items()
    assert "is damaged at byte" in send({name: content[:500] + b"?" + content[501:]})["detail"]
    part, whole, again = (send({name: prefix}) for prefix in (content[:-3], content, content))
    assert [reply["outcome"] for reply in (part, whole, again)] == ["created", "extended", "unchanged"]
    assert ("still being written" in part["notes"][0], whole["points"], Run.objects.count()) == (True, 1, 1)
    assert stored(again) == tensorboard_reads(sb3_logs[0])


def test_folders_named_by_seed_become_one_experiment(send):
    runs = [
        send({"monitor.csv": monitor([number], START + number)}, folder=folder)["run"]
        for number, folder in enumerate(("ppo/seed_1", "ppo/seed_2", "PPO_3"))
    ]
    assert [run["seed"] for run in runs] == [1, 2, None]
    assert runs[0]["experiment"] == runs[1]["experiment"] != runs[2]["experiment"]


@pytest.fixture
def export(transactional_db, client, reported):
    reported({HOSTILE: [0.1, math.inf], "long": np.arange(40_000)}, name=HOSTILE, seed=3, tags=["wanted"])
    reported({"other": [1]})
    return lambda format: b"".join(client.get("/api/v1/export", {"q": "tag:wanted", "format": format}))


def test_a_csv_export_has_every_point_and_no_formula(export):
    rows = list(csv.DictReader(io.StringIO(export("csv").decode("utf-8-sig"), newline="")))
    assert [row["value"] for row in rows] == ["0.1", "Infinity", *(f"{index}.0" for index in range(40_000))]
    assert [rows[0][column] for column in ("label", "name", "seed", "step")] == [
        f"'{HOSTILE}",
        f"'{HOSTILE}",
        "3",
        "10",
    ]


def test_a_parquet_export_has_every_point(export):
    columns = pyarrow.parquet.read_table(io.BytesIO(export("parquet"))).to_pydict()
    assert columns["value"] == [0.1, math.inf, *range(40_000)]
    assert (columns["name"][0], columns["step"][-1], columns["time"][0].timestamp()) == (
        HOSTILE,
        400_000,
        1e9 + 1,
    )


def test_tensorboard_reads_an_export_whose_paths_are_harmless(export, tmp_path):
    archive = zipfile.ZipFile(io.BytesIO(export("tensorboard")))
    (path,) = archive.namelist()
    assert path.startswith("11-script-x-中文/11-script-x-中文-")
    archive.extractall(tmp_path)
    read = tensorboard_reads((tmp_path / path).parent)
    assert (read[HOSTILE], read["long"][1]) == (
        ([10, 20], pytest.approx([0.1, math.inf])),
        list(range(40_000)),
    )
