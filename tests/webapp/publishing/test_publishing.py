"""Datasets and published policies on the server, with no worker."""

import io
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from django.test import Client
from scipy import stats

from rlcore.data.datasets.minari_files import DatasetFile
from rlcore.envs.recorded import DATASET_ONLY_ENV
from tests.datasets import episode_of, recorded, write
from tests.training import tiny_spec, train
from tests.webapp.browsers import post
from tests.webapp.routes import OPEN, PART, every_route
from webapp.cleanup.files import delete_pending
from webapp.core.storage import store
from webapp.datasets import summaries
from webapp.datasets.models import Dataset
from webapp.publishing import versions
from webapp.runs import inputs, trash
from webapp.runs.models import Experiment, Snapshot

NAMED = "/api/v1/policies/pole/latest"


def send(client, path, file, **fields):
    with Path(file).open("rb") as opened:
        return client.post(f"/api/v1{path}", {"file": opened, **fields})


def content(reply):
    return b"".join(reply)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Snapshots of one run, oldest first."""
    return list(
        train(tiny_spec(steps=48, snapshots={"every": 16}), tmp_path_factory.mktemp("run")).snapshots.values()
    )


@pytest.fixture
def uploaded(client, files):
    return [send(client, "/snapshots", file).json()["id"] for file in files]


@pytest.fixture
def published(client, uploaded):
    return post(client, "/policies", {"name": "Pole", "snapshot": uploaded[0]}).json()["current"]


@pytest.fixture
def actor(client, published):
    token = post(client, "/policies/pole/latest/tokens", {"name": "<b>robot"}).json()["token"]
    return Client(headers={"Authorization": f"Bearer {token}"})


def played(path, sha256, env="CartPole-v1", seeds=range(3), evaluation=True):
    env, tags = gym.make(env), {"policy_sha256": sha256, "evaluation": evaluation, "user": "someone else"}
    return write(path, env, [episode_of(env, seed)._replace(tags=tags) for seed in seeds])


@pytest.mark.filterwarnings("ignore:StreamingHttpResponse")
def test_a_name_keeps_its_history_and_serves_its_file_by_hash(client, uploaded, published, files):
    file, settings = client.get(f"{NAMED}/file"), client.get(f"{NAMED}/settings")
    assert file["ETag"] == settings["ETag"] == f'"{published["sha256"]}"'
    assert len(content(file)) < files[0].stat().st_size / 2
    assert settings.json()["spec"]["env"] == "CartPole-v1"

    def known():
        return [
            client.get(f"{NAMED}/{part}", headers={"If-None-Match": file["ETag"]}).status_code
            for part in ("file", "settings")
        ]

    assert known() == [304, 304]
    for _ in range(2):
        post(client, "/policies", {"name": "pole/latest", "snapshot": uploaded[1]})
    client.delete(f"/api/v1/snapshots/{uploaded[0]}")
    delete_pending()
    assert known() == [200, 200]
    assert post(client, "/policies/pole/latest/rollback", {}).json()["current"] == published
    assert known() == [304, 304]
    assert [line["version"] for line in client.get(f"{NAMED}/history").json()["items"]] == [1, 2, 1]
    assert "no earlier version" in post(client, "/policies/pole/latest/rollback", {}).json()["detail"]
    refused = client.post("/api/v1/snapshots", {"file": io.BytesIO(content(client.get(f"{NAMED}/file")))})
    assert "holds only a policy" in refused.json()["detail"]


def test_a_name_follows_a_runs_best_until_it_is_rolled_back(client, submit, uploaded):
    run = submit(evaluation={"episodes": 1})
    assert post(client, "/policies", {"name": "pole", "run": run.id}).json()["current"] is None
    assert client.get(f"{NAMED}/settings").status_code == 409

    def evaluated(index, score):
        Snapshot.objects.filter(pk=uploaded[index]).update(run=run, eval_return=score, score=score)
        versions.follow_runs()
        return client.get(NAMED).json()["current"]["step"]

    assert [evaluated(0, 20), evaluated(1, 10), evaluated(2, 30)] == [16, 16, 48]
    post(client, "/policies/pole/latest/rollback", {})
    assert evaluated(1, 99) == 16


def test_a_policy_of_other_spaces_cannot_take_the_name(client, published, tmp_path):
    _, file = train(tiny_spec(env="Acrobot-v1", steps=16), tmp_path).snapshots.popitem()
    reply = post(
        client, "/policies", {"name": "pole", "snapshot": send(client, "/snapshots", file).json()["id"]}
    )
    assert reply.json()["detail"] == "The policy has observations of Box(6), but the dataset pole has Box(4)."
    assert client.get(NAMED).json()["current"] == published


def test_an_actors_token_can_do_nothing_else(client, actor, uploaded):
    post(client, "/policies", {"name": "pole/other", "snapshot": uploaded[0]})
    paths = {PART.sub("1", route) for route in every_route() - OPEN}
    paths = {
        path.replace("policies/1/1", f"policies/pole/{label}")
        for path in paths
        for label in ("latest", "other")
    }
    answered = {
        (method, path)
        for path in paths
        for method in ("GET", "POST", "PUT", "PATCH", "DELETE")
        if actor.generic(method, path).status_code not in (403, 405)
    }
    assert answered == {("GET", f"{NAMED}/settings"), ("GET", f"{NAMED}/file"), ("POST", f"{NAMED}/episodes")}
    assert (
        client.delete(
            f"{NAMED}/tokens/{versions.Publication.objects.get(name='pole/latest').tokens.get().pk}"
        ).status_code
        == 204
    )
    assert actor.get(f"{NAMED}/settings").status_code == 401


@pytest.mark.filterwarnings("ignore:StreamingHttpResponse")
def test_episodes_arrive_once_and_the_server_says_whose_they_are(client, actor, published, tmp_path):
    batch = played(tmp_path / "first.zip", published["sha256"], seeds=range(5))
    noisy = played(tmp_path / "second.zip", published["sha256"], seeds=[9], evaluation=False)
    assert [
        send(actor, "/policies/pole/latest/episodes", file).json()["episodes"]
        for file in (batch, batch, noisy)
    ] == [5, 5, 1]
    (tmp_path / "all.zip").write_bytes(content(client.get("/api/v1/datasets/pole/download")))
    with DatasetFile(tmp_path / "all.zip") as file:
        episodes = list(file.episodes())
    tags = {"policy_sha256": published["sha256"], "user": "researcher", "actor": "<b>robot"}
    assert [episode.tags for episode in episodes] == [tags | {"evaluation": index < 5} for index in range(6)]

    returns = [episode.rewards.sum() for episode in episodes]
    (version,) = client.get(f"{NAMED}/versions").json()["items"]
    _, high = stats.ttest_1samp(returns[:5], 0).confidence_interval()
    assert version["evaluation"] == pytest.approx(
        {"episodes": 5, "mean": np.mean(returns[:5]), "margin": high - np.mean(returns[:5])}
    )
    assert version["exploring"] == {"episodes": 1, "mean": returns[5], "margin": None}
    bars = summaries.histogram(summaries.episodes_of(Dataset.objects.get()))
    assert bars["y"] == [count for count in np.histogram(returns, summaries.BINS)[0] if count]
    for path in ("/policies/pole/latest", "/datasets/pole"):
        assert "&lt;b&gt;robot" in client.get(path).text


def test_episodes_of_the_wrong_shape_or_policy_are_refused_with_the_reason(actor, published, tmp_path):
    for reason, file in {
        "The file has observations of Box(6), but the dataset pole has Box(4).": played(
            tmp_path / "a.zip", published["sha256"], "Acrobot-v1", [0]
        ),
        "Episode 0 is refused: its policy_sha256 is no version of pole/latest.": played(
            tmp_path / "b.zip", "0" * 64
        ),
    }.items():
        reply = send(actor, "/policies/pole/latest/episodes", file)
        assert (reply.status_code, reply.json()["detail"]) == (422, reason)
    assert Dataset.objects.get().episode_count == 0


def test_a_run_keeps_to_the_episodes_that_it_was_launched_on_and_keeps_them(client, user):
    send(client, "/datasets", recorded(), name="Pole")
    spec = tiny_spec("bc", DATASET_ONLY_ENV, dataset="POLE ", evaluation=None)

    def launch():
        return client.post(
            "/api/v1/experiments", spec, "application/json", headers={"Idempotency-Key": "k"}
        ).json()

    first = launch()
    assert send(client, "/datasets", recorded(episodes=5), name="pole").json()["episodes"] == 9
    assert (launch()["id"], first["spec"]["dataset"], inputs.parts(first["spec"]).count()) == (
        first["id"],
        "pole@4",
        1,
    )
    for changes, reason in [
        ({"dataset": "pol"}, "No dataset is named pol. Did you mean pole?"),
        ({"dataset": "/etc/passwd"}, "No dataset is named"),
        ({"dataset": "pole@5"}, "pole never had just 5 episodes"),
        ({"env": "Acrobot-v1"}, "pole has observations of Box(4), but Acrobot-v1 has Box(6)."),
        ({"start_from": "/etc/passwd"}, "No snapshot has that id"),
    ]:
        assert reason in post(client, "/experiments", spec | changes).json()["detail"]

    keys = [part.key for part in Dataset.objects.get().parts.all()]
    assert "needs it to resume" in client.delete("/api/v1/datasets/pole").json()["detail"]
    trash.delete(first["runs"][0]["id"], user)
    trash.purge(first["runs"][0]["id"])
    assert client.delete("/api/v1/datasets/pole").status_code == 204
    delete_pending()
    assert not set(keys) & set(store().keys("datasets/"))


def test_the_snapshot_that_a_run_starts_from_stays_until_that_run_goes(client, user, uploaded):
    spec = {"algorithm": "a2c", "env": "CartPole-v1", "steps": 10, "start_from": uploaded[0]}
    assert (
        "Must be [8]" in post(client, "/experiments", spec | {"params": {"net_arch": [9]}}).json()["detail"]
    )
    assert post(client, "/experiments", spec).json()["spec"]["params"]["net_arch"] == [8]
    key, run = Snapshot.objects.get(pk=uploaded[0]).key, Experiment.objects.get().runs.get()
    client.delete(f"/api/v1/snapshots/{uploaded[0]}")
    delete_pending()
    assert key in store().keys("uploads/")
    trash.delete(run.id, user)
    trash.purge(run.id)
    delete_pending()
    assert key not in store().keys("uploads/")
