"""How imported trainings become runs and experiments, and stay the same runs when they are met again."""

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from tests.logs import START, curve, events, monitor, progress, tar
from webapp.metrics import series
from webapp.runs.models import Experiment, LogFingerprint, Run

EVENTS, MEAN = "events.out.tfevents.1", "rollout/ep_rew_mean"
VALUES = [10.5, 31.25, 22.75, 47.5]
KINDS = {
    "monitor.csv": monitor,
    "progress.csv": lambda values: progress(*((100 * at, value) for at, value in enumerate(values, 1))),
    EVENTS: lambda values: events(*curve(MEAN, values)),
}
each_kind = pytest.mark.parametrize("name", KINDS)


@pytest.fixture
def send(client):
    def send(tree, **options):
        archive = SimpleUploadedFile("logs.tar", tar(tree))
        reply = client.post("/api/v1/imports/archive", {"archive": archive} | options)
        assert reply.status_code == 200, reply.text
        return reply.json()["runs"]

    return send


@pytest.fixture
def edit(client):
    return lambda run, **changes: client.patch(f"/api/v1/runs/{run['id']}", changes, "application/json")


@pytest.fixture
def statistics(client):
    return lambda **query: client.get("/api/v1/statistics", query).json()


def returns_of(run):
    name = MEAN if MEAN in series.counts(run["id"]) else "episode/return"
    return series.read(run["id"], name).values.tolist()


@each_kind
def test_a_log_is_the_same_run_by_any_path_and_when_it_has_grown(send, name):
    (first,) = send({f"logs/tb/{name}": KINDS[name](VALUES[:3])})
    later = [
        send({f"{folder}/{name}": KINDS[name](VALUES[:count])})[0]
        for folder, count in [("tb", 3), ("elsewhere/seed_5", 4), ("older-copy", 3)]
    ]
    assert [(run["id"], run["outcome"]) for run in later] == [
        (first["id"], outcome) for outcome in ("unchanged", "extended", "unchanged")
    ]
    assert (returns_of(first), Run.objects.count()) == (VALUES, 1)


@each_kind
def test_a_log_whose_run_is_in_the_trash_makes_no_second_run(client, send, name):
    tree = {f"logs/{name}": KINDS[name](VALUES)}
    (run,) = send(tree)
    client.delete(f"/api/v1/runs/{run['id']}")
    assert "in the trash" in send(tree)[0]["notes"][0]
    client.post(f"/api/v1/runs/{run['id']}/restore")
    assert [stored.id for stored in Run.with_trash.all()] == [run["id"]]


@each_kind
def test_a_log_that_was_rewritten_replaces_its_runs_points_and_says_so(send, name):
    send({f"logs/{name}": KINDS[name](VALUES)})
    (run,) = send({f"logs/{name}": KINDS[name](changed := [*VALUES[:3], 99, 100])})
    assert (returns_of(run), Run.objects.count()) == (changed, 1)
    assert "from step 400 on" in run["notes"][-1]


@each_kind
def test_a_copy_in_the_same_upload_is_no_second_seed(send, name):
    tree = {f"{folder}/{name}": KINDS[name](VALUES) for folder in ("logs/seed_0", "backup/seed_0")}
    for options in ({"dry_run": True}, {}):
        assert [run["outcome"] for run in send(tree, **options)] == ["created", "unchanged"]
    assert Run.objects.count() == 1


def test_a_log_that_the_last_release_imported_is_recognised(send):
    (first,) = send({"logs/monitor.csv": monitor(VALUES[:3])})
    LogFingerprint.objects.all().delete()
    (again,) = send({"moved/monitor.csv": monitor(VALUES)})
    assert (again["id"], again["points"]) == (first["id"], 2)


def test_a_new_training_in_the_same_folder_is_another_run(send):
    send({"logs/monitor.csv": monitor(VALUES)})
    send({"logs/monitor.csv": monitor([1, 2, 3], began=START + 3600)})
    assert sorted(map(returns_of, Run.objects.values("id"))) == [[1, 2, 3], VALUES]


def test_seeds_that_have_not_learned_are_two_runs_though_their_points_are_equal(send):
    flat = progress((100, -200), (200, -200))
    assert [run["outcome"] for run in send({f"seed_{seed}/progress.csv": flat for seed in (0, 1)})] == [
        "created"
    ] * 2


def test_folders_of_one_name_never_merge(send):
    for number, algorithm in enumerate(("ppo", "dqn", "dqn")):
        send({"logs/monitor.csv": monitor([number], START + 60 * number)}, algorithm=algorithm)
    assert [experiment.runs.count() for experiment in Experiment.objects.all()] == [1, 1, 1]


def cleanrl(seed, gamma):
    began = START + seed + round(gamma * 1000)
    table = f"|param|value|\n|-|-|\n|gamma|{gamma}|\n|seed|{seed}|"
    content = events(*curve("charts/episodic_return", [seed + gamma]), began=began, text=table)
    return {f"runs/CartPole-v1__ppo__{seed}__{began}/{EVENTS}": content}


def test_cleanrls_folders_are_the_seeds_of_their_hyperparameters_and_a_dry_run_says_so_first(send):
    tree = cleanrl(1, 0.9) | cleanrl(2, 0.9) | cleanrl(1, 0.5)
    foreseen = send(tree, dry_run=True)
    assert not Run.objects.exists()
    assert [run | {"id": None, "run": None} for run in send(tree)] == foreseen
    send(cleanrl(3, 0.9))
    assert {
        (one.spec["algorithm"], one.spec["env"], one.spec["params"]["gamma"]): sorted(
            one.runs.values_list("seed", flat=True)
        )
        for one in Experiment.objects.all()
    } == {("ppo", "CartPole-v1", 0.9): [1, 2, 3], ("ppo", "CartPole-v1", 0.5): [1]}


def test_a_rolling_mean_shares_the_chart_and_the_table_and_is_called_one(
    send, reported, signed_in, statistics
):
    ours = reported({"episode/return": [1, 3]}, algorithm="dqn", env="CartPole-v1")
    (theirs,) = send({f"PPO_1/{EVENTS}": events(*curve(MEAN, [10, 40]))}, env="CartPole-v1")
    result = statistics(last=2)
    assert sorted(method["cells"][0]["scores"] for method in result["methods"]) == [[2], [40]]
    assert any(f"their {MEAN}, which is a rolling mean" in note for note in result["notes"])
    chart = signed_in.get("/curves", {"name": "episode/return", "runs": f"{ours.id},{theirs['id']}"}).json()
    assert {"(rolling mean)" in line["label"]: line["y"] for line in chart["lines"]} == {
        False: [1, 3],
        True: [10, 40],
    }


def test_an_unknown_return_is_lacking_until_it_is_picked_once_for_the_project(send, edit, statistics):
    def tree(seed):
        return {f"mine/seed_{seed}/progress.csv": progress((100, seed + 0.5, 3), header="step,gain,loss")}

    def cell():
        found = statistics(metric="eval/return")["methods"][0]["cells"][0]
        return found["scores"], found["lacking"], found["unfinished"]

    (run,) = send(tree(0))
    assert (run["metrics"], cell()) == (["gain", "loss"], ([], 1, 0))
    assert "Did you mean gain" in edit(run, return_metric="gian").json()["detail"]
    edit(run, return_metric="gain", return_kind="evaluation")
    assert send(tree(0) | tree(1))[1]["returns"] == {"eval/return": "gain"}
    assert cell() == ([0.5, 1.5], 0, 0)
    edit(run, return_metric="gain", return_kind="none")
    assert cell() == ([], 2, 0)


def test_labels_are_corrected_by_importing_again_and_by_an_edit(send, edit):
    tree = {
        f"a/PPO_{number}/{EVENTS}": events(*curve(MEAN, [number]), began=START + number) for number in (1, 2)
    }
    assert [run["env"] for run in send(tree)] == [None, None]
    runs = send(tree, env="Acrobot-v1")
    assert [run["corrected"] for run in runs] == [["Its env is now Acrobot-v1."]] * 2
    for seed, run in enumerate(runs):
        edit(run, seed=seed, algorithm="a2c", experiment="together")
    (experiment,) = Experiment.objects.all()
    assert (experiment.name, experiment.spec["algorithm"], experiment.spec["env"]) == (
        *("together", "a2c", "Acrobot-v1"),
    )
    assert [(run["algorithm"], run["seed"], run["experiment"]) for run in send(tree)] == [
        ("a2c", seed, "together") for seed in (0, 1)
    ]


def test_a_run_that_trained_here_cannot_be_relabelled(run, edit):
    assert edit({"id": run.id}, env="Other-v0").status_code == 409


def test_too_many_files_and_a_compressed_archive_are_refused_in_words(client):
    files = [SimpleUploadedFile(f"{number}.monitor.csv", b"") for number in range(501)]
    assert "500 files" in client.post("/api/v1/imports", {"files": files}).json()["detail"]
    archive = SimpleUploadedFile("logs.tgz", b"\x1f\x8b" + bytes(range(256)) * 4)
    assert "uncompressed tar" in client.post("/api/v1/imports/archive", {"archive": archive}).json()["detail"]


def test_many_runs_are_corrected_at_once_from_the_list(send, signed_in):
    runs = send({f"{number}/monitor.csv": monitor([number], START + 60 * number) for number in range(3)})
    fields = {"runs": ",".join(run["id"] for run in runs), "env": "Walk-v0", "seed": 10, "experiment": "walk"}
    signed_in.post("/chosen/correct", fields)
    assert [(run.experiment.name, run.spec["env"], run.seed) for run in Run.objects.order_by("created")] == [
        ("walk", "Walk-v0", seed) for seed in (10, 11, 12)
    ]
