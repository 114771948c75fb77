"""An episode is added once, and can be withdrawn from later runs alone."""

import io
from pathlib import Path

import gymnasium as gym
import pytest

from rlcore.data.datasets.minari_files import DatasetFile
from tests.datasets import episode_of, recorded, write
from tests.webapp.browsers import messages_after, post
from webapp.core.storage import store
from webapp.datasets.models import Dataset
from webapp.pages.launch_sources import first_values
from webapp.runs import inputs
from webapp.runs.models import Playback


@pytest.fixture
def upload(client, tmp_path):
    def upload(seeds, with_seeds=True):
        env, path = gym.make("CartPole-v1"), tmp_path / f"file{len(list(tmp_path.iterdir()))}.zip"
        episodes = [episode_of(env, seed)._replace(seed=seed if with_seeds else None) for seed in seeds]
        content = io.BytesIO(write(path, env, episodes).read_bytes())
        return client.post("/api/v1/datasets", {"file": content, "name": "pole"}).json()["episodes"]

    return upload


def seeds_in(spec, folder):
    found = []
    for part in inputs.parts(spec):
        with store().local_copy(part.key, folder) as path, DatasetFile(path) as file:
            found += [episode.seed for episode in file.episodes()]
    return found


def test_episodes_that_it_has_are_left_out_of_a_new_file(upload, submit, tmp_path):
    assert [upload(seeds) for seeds in ([0, 1], [0, 1], [0, 1, 2, 3], [3])] == [2, 2, 4, 4]
    assert seeds_in(submit(algorithm="bc", dataset="pole").spec, tmp_path) == [0, 1, 2, 3]


def test_equal_episodes_with_no_seed_are_copies_only_if_their_files_are(upload):
    assert [upload(seeds, with_seeds=False) for seeds in ([0, 0], [0, 0], [0, 1])] == [2, 2, 4]


def test_withdrawn_episodes_stay_in_earlier_runs_and_out_of_later_ones(client, upload, submit, tmp_path):
    upload([0, 1])
    upload([2])
    earlier = submit(algorithm="bc", dataset="pole")
    part = client.get("/api/v1/datasets/pole/episodes").json()["items"][0]["part"]
    replies = [post(client, "/datasets/pole/withdraw", {"parts": [part]}).json() for _ in range(2)]
    assert ([reply["episodes"] for reply in replies], upload([3])) == ([1, 1], 2)
    later = submit(algorithm="bc", dataset="pole")
    assert [(run.spec["dataset"], seeds_in(run.spec, tmp_path)) for run in (earlier, later)] == [
        ("pole@3", [0, 1, 2]),
        ("pole@4.1", [2, 3]),
    ]
    assert "withdrawn since" in submit(algorithm="bc", dataset="pole@3").experiment.warnings[0]


def test_recording_into_a_dataset_of_other_spaces_is_refused_beforehand(client, signed_in, run, start, save):
    client.post(
        "/api/v1/datasets", {"file": io.BytesIO(Path(recorded("Acrobot-v1")).read_bytes()), "name": "a"}
    )
    path = f"/snapshots/{save(start(run), run, 16).id}/record"
    assert messages_after(signed_in, path, {"dataset": "a"})[0].startswith("dataset: The policy")
    assert not Playback.objects.exists()


def test_training_on_a_recording_begins_with_its_environment(user, upload, submit, start, save):
    upload([0])
    run = submit(frame_stack=2, env_args={"max_episode_steps": 9})
    recording = {"step": 16, "episodes": 1, "seed": 0, "records_video": False, "state": "succeeded"}
    Playback.objects.create(run=run, snapshot=save(start(run), run, 16), dataset="pole", **recording)
    typed = first_values(user, {"dataset": Dataset.objects.get().name})
    assert (typed["env"], typed["frame_stack"], typed["env_args"]) == (
        *("CartPole-v1", "2", '{"max_episode_steps": 9}'),
    )


def test_publishing_from_a_page_asks_which_dataset_to_fill(signed_in, submit):
    typed = {"name": "pole", "run": submit(evaluation={"episodes": 1}).id}
    assert "which dataset" in messages_after(signed_in, "/policies/publish", typed)[0]
    assert (
        signed_in.post("/policies/publish", typed | {"dataset": "own"})["Location"] == "/policies/pole/latest"
    )
