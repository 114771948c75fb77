"""Minari's files, what is learned from them, and runs that start from another's networks."""

import json
import shutil
import sys
import zipfile
from pathlib import Path

import gymnasium as gym
import h5py
import minari
import numpy as np
import pytest
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage

import rlcore
from rlcore.core.files import file_sha256
from rlcore.data.datasets.episodes import flat_actions, flat_observations
from rlcore.data.datasets.minari_files import DatasetFile
from rlcore.data.datasets.offline import OfflineDataset
from rlcore.data.datasets.summary import join
from rlcore.data.normalizer import Normalizer
from rlcore.envs import catalog
from rlcore.envs.recorded import DATASET_ONLY_ENV
from rlcore.envs.space_json import EnvSpaces, from_json, to_json
from rlcore.envs.spaces import ActionCodec, flatten_observation
from rlcore.export import policy_file
from rlcore.snapshots.reader import SnapshotFile
from rlcore.spec.experiment import EnvConfig
from rlcore.training.loop import Training
from tests.datasets import episode_of, recorded, write
from tests.envs import SPACES
from tests.probes import ALGORITHMS, drifting
from tests.training import plan_for, tiny_spec, train

KINDS = [kind for kind in SPACES if kind not in ("text", "sequence")]


def read(path):
    with DatasetFile(Path(path)) as file:
        return list(file.episodes())


@pytest.fixture
def folder(tmp_path):
    """The `data` folder of a small dataset on CartPole."""
    shutil.unpack_archive(recorded(), tmp_path / "unpacked")
    return next((tmp_path / "unpacked").glob("*/data"))


def edit_metadata(folder, **changes):
    file = folder / "metadata.json"
    merged = json.loads(file.read_text()) | changes
    file.write_text(json.dumps({key: value for key, value in merged.items() if value is not None}))


def test_minari_itself_opens_a_recording_and_its_pictures_are_exact(tmp_path, monkeypatch):
    _, snapshot = train(tiny_spec(env="rldeck/Arrows-v0", steps=16), tmp_path).snapshots.popitem()
    returns = rlcore.record(snapshot, tmp_path / "arrows.zip", episodes=3, noise=0.5)
    shutil.unpack_archive(tmp_path / "arrows.zip", tmp_path / "minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    dataset, env = minari.load_dataset("arrows-v0"), gym.make("rldeck/Arrows-v0")
    assert [episode.rewards.sum() for episode in dataset] == returns
    about = next(iter(dataset.storage.get_episode_metadata([0])))
    replayed = [env.reset(seed=about["seed"])[0], *(env.step(action)[0] for action in dataset[0].actions)]
    assert np.array_equal(replayed, dataset[0].observations)
    assert dataset.recover_environment().observation_space == env.observation_space
    assert (about["policy_sha256"], about["evaluation"]) == (file_sha256(snapshot), False)


@pytest.mark.parametrize("data_format", ["hdf5", "arrow", "parquet"])
@pytest.mark.parametrize("given", ["folder", "data", "zip", "zip of data", "zip from a mac"])
def test_each_of_minaris_formats_opens_however_it_is_packed(data_format, given, tmp_path):
    env, data = gym.make("CartPole-v1"), tmp_path / "in/space/play-v0/data"
    data.mkdir(parents=True)
    episodes = [episode_of(env, seed) for seed in range(2)]
    storage = MinariStorage.new(data, env.observation_space, env.action_space, env.spec, data_format)
    storage.update_episodes(
        EpisodeBuffer(**dict(zip(episode._fields[:5], episode, strict=False))) for episode in episodes
    )
    if given == "zip from a mac":
        (tmp_path / "in/__MACOSX/space/play-v0/data").mkdir(parents=True)
        (tmp_path / "in/__MACOSX/space/play-v0/data/._metadata.json").write_bytes(b"\0\5")
    inside = {"folder": data.parent, "data": data, "zip of data": data}.get(given, tmp_path / "in")
    actual = read(shutil.make_archive(tmp_path / "sent", "zip", inside) if "zip" in given else inside)
    for episode, expected in zip(actual, episodes, strict=True):
        assert all(map(np.array_equal, episode[:5], expected[:5]))


def test_joining_keeps_infos_every_author_and_what_the_parts_agree_on(tmp_path):
    env, parts = gym.make("CartPole-v1"), []
    for author, data_format in [("A", "arrow"), ("B", "hdf5")]:
        episode = episode_of(env, 0)
        rows = len(episode.observations)
        infos = {"word": ["é"] * rows, "inner": {"count": np.arange(rows)}}
        storage = MinariStorage.new(tmp_path / author, env_spec=env.spec, data_format=data_format)
        storage.update_episodes(
            [EpisodeBuffer(**dict(zip(episode._fields[:5], episode, strict=False)), infos=infos)]
        )
        storage.update_metadata({"author": {author}, "description": author, "ref_max_score": 500.0})
        parts.append((str(tmp_path / author), {}))
    join(parts, tmp_path / "both.zip", "both", EnvSpaces.of(env))
    with DatasetFile(tmp_path / "both.zip") as file:
        kept = [
            sorted(file.metadata["author"]),
            file.metadata["ref_max_score"],
            "description" in file.metadata,
        ]
        assert kept == [["A", "B"], 500, False]
        for episode in file.episodes():
            assert (episode.infos["word"][0].decode(), episode.infos["inner"]["count"].ravel()[-1]) == (
                "é",
                rows - 1,
            )


@pytest.mark.parametrize("kind", KINDS)
def test_each_space_comes_back_as_the_sampler_would_give_it(kind, tmp_path):
    env = gym.make("Match-v0", actions=kind, observations=kind, disable_env_checker=True)
    space = SPACES[kind]
    assert from_json(json.loads(json.dumps(to_json(space), allow_nan=False))) == space
    space.seed(0)
    values = [space.sample() if kind != "float-max" else np.float32([7]) for _ in range(3)]
    batch = gym.vector.utils.concatenate(space, values, gym.vector.utils.create_empty_array(space, 3))
    assert np.array_equal(
        flat_observations(space, batch), [flatten_observation(space, value) for value in values]
    )
    decoded = [
        flatten_observation(space, ActionCodec(space).decode(row)) for row in flat_actions(space, batch)
    ]
    assert np.allclose(decoded, flat_observations(space, batch), atol=1e-4)
    if kind not in ("infinite", "float-max", "half-open"):
        with DatasetFile(write(tmp_path / "one.zip", env, [episode_of(env, 0)])) as file:
            assert (EnvSpaces.of(file).mismatch(EnvSpaces.of(env), "", ""), len(list(file.episodes()))) == (
                None,
                1,
            )


@pytest.mark.parametrize("truncates", [False, True])
def test_no_transition_joins_two_episodes_and_only_a_termination_ends_the_value(truncates):
    config = EnvConfig(env="Counting-v0", env_args={"truncates": truncates})
    dataset = OfflineDataset([Path(recorded(config.env, config.env_args))] * 2, catalog.inspect(config))
    batch = dataset.sample(200, Normalizer(n_envs=1), np.random.default_rng(0), gamma=0.5)
    actual = set(zip(batch.observation[:, 0], batch.next_observation[:, 0], batch.discount, strict=True))
    assert (len(dataset), actual) == (24, {(0, 1, 0.5), (1, 2, 0.5), (2, 3, 0.5 * truncates)})


def test_a_file_with_no_spaces_imports_nothing(folder, tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    named = gym.envs.registration.EnvSpec("Planted-v0", "planted:Env").to_json()
    edit_metadata(folder, env_spec=named, action_space=None)
    with pytest.raises(rlcore.DatasetError, match="states no action_space"):
        read(folder)
    assert "planted" not in sys.modules


@pytest.mark.parametrize("how", ["link", "storage", "virtual"])
def test_hdf5_that_points_to_another_file_is_refused(folder, tmp_path, how):
    other = str(shutil.copy(folder / "main_data.hdf5", tmp_path / "other.hdf5"))
    with h5py.File(folder / "main_data.hdf5", "a") as file:
        name, shape = "episode_0/rewards", file["episode_0/rewards"].shape
        del file[name]
        if how == "link":
            file[name] = h5py.ExternalLink(other, name)
        elif how == "storage":
            file.create_dataset(name, shape, np.uint8, external=[(other, 0, shape[0])])
        else:
            layout = h5py.VirtualLayout(shape, float)
            layout[:] = h5py.VirtualSource(other, name, shape)
            file.create_virtual_dataset(name, layout)
    with pytest.raises(rlcore.DatasetError, match="links to data elsewhere"):
        read(folder)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        (
            "observations",
            lambda column: column[:, :3],
            r"Episode 1 .* observations have the shape \(\d+, 3\), and should have \(\d+, 4\)",
        ),
        ("observations", lambda column: column[1:], "observations have the shape"),
        ("actions", lambda column: column + 1, r"actions hold a value outside Discrete\(2\)"),
        ("actions", lambda column: column / 2, "actions hold a value outside"),
        ("rewards", lambda column: column * np.nan, "rewards hold NaN or infinity"),
        ("rewards", lambda column: column.astype("S3"), "rewards are not numbers"),
        ("terminations", lambda column: ~column, "goes on after its end"),
    ],
)
def test_a_faulty_episode_is_refused_with_the_reason(folder, name, change, message):
    with h5py.File(folder / "main_data.hdf5", "a") as file:
        file["episode_1"][name] = change(file["episode_1"].pop(name)[()])
    with pytest.raises(rlcore.DatasetError, match=message):
        read(folder)


def test_what_is_no_dataset_or_too_large_is_named(folder, tmp_path):
    (tmp_path / "cut.zip").write_bytes(Path(recorded()).read_bytes()[:-100])
    with zipfile.ZipFile(tmp_path / "other.zip", "w") as archive:
        archive.writestr("notes.txt", "")
    with h5py.File(folder / "main_data.hdf5", "a") as file:
        file.create_dataset("episode_0/infos/vast", (2**40,), np.uint8, chunks=(2**10,))
    causes = {
        "cut.zip": "damaged, or no zip",
        "other.zip": "has no data/metadata.json",
        "gone": "is missing",
        folder: "over a limit",
    }
    for name, cause in causes.items():
        with pytest.raises(rlcore.DatasetError, match=cause):
            read(tmp_path / name)
    with (
        pytest.raises(rlcore.DatasetError, match="over a limit"),
        DatasetFile(Path(recorded()), max_bytes=1000),
    ):
        pass


def test_gail_reads_no_reward(tmp_path):
    env = gym.make("Drifting-v0")
    episodes = [episode_of(env, seed) for seed in range(3)]
    paid = write(tmp_path / "paid.zip", env, episodes)
    unpaid = write(
        tmp_path / "unpaid.zip", env, [episode._replace(rewards=0 * episode.rewards) for episode in episodes]
    )
    # The tasks differ in their rewards alone.
    results = [
        train(tiny_spec("gail", env_id, dataset=str(path)), tmp_path)
        for env_id, path in [("Drifting-v0", paid), ("Tasks/Drifting-v0", unpaid)]
    ]
    assert results[0].series("episode/return") != results[1].series("episode/return")
    assert results[0].weights == results[1].weights


def test_a_run_refuses_to_resume_on_a_dataset_that_has_changed(tmp_path):
    path = shutil.copy(recorded(), tmp_path / "data.zip")
    spec = tiny_spec("bc", dataset=str(path), steps=40, snapshots={"every": 20})
    middle = train(spec, tmp_path).snapshots[20]
    shutil.copy(recorded(episodes=5), path)
    with pytest.raises(rlcore.RLCoreError, match="no longer holds the episodes"):
        train(spec, tmp_path, middle)


def test_a_dataset_alone_is_enough_to_train_on(tmp_path):
    alone, beside = (
        rlcore.train(tiny_spec("bc", env, 20, dataset=recorded(), evaluation=None), tmp_path / str(index))[0]
        for index, env in enumerate([DATASET_ONLY_ENV, "CartPole-v1"])
    )
    assert SnapshotFile(alone).manifest.weights_sha256 == SnapshotFile(beside).manifest.weights_sha256
    assert rlcore.load_policy(alone).action_space == gym.spaces.Discrete(2)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"dataset": None}, "dataset: Is required"),
        ({"algorithm": "ppo"}, "dataset: ppo reads no dataset"),
        ({"env": "Acrobot-v1"}, r"dataset: It has observations of Box\(4\), but Acrobot-v1 has Box\(6\)"),
        ({"env": DATASET_ONLY_ENV, "algorithm": "gail"}, "it must step an environment"),
        ({"env": DATASET_ONLY_ENV, "evaluation": {"episodes": 3}}, "evaluation.episodes: Must be 0"),
    ],
)
def test_a_spec_that_does_not_fit_its_dataset_is_refused_before_it_trains(changes, message, tmp_path):
    with pytest.raises(rlcore.SpecError, match=message):
        rlcore.train(
            {"algorithm": "bc", "env": "CartPole-v1", "steps": 10, "dataset": recorded()} | changes,
            tmp_path / "out",
        )
    assert not (tmp_path / "out").exists()


OBSERVATION = np.linspace(20, 90, 9, dtype=np.float32)[:, None]


def on_a_box(name, params=None, **rest):
    return drifting(name, params, env_args={"actions": "box"}, **rest)


@pytest.mark.parametrize(
    ("source", "online", "parts"),
    [
        ("bc", "ppo", "actor."),
        ("bc", "gail", "actor."),
        ("bc", "acktr", "actor."),
        ("bc", "reps", "actor."),
        ("gail", "trpo", ("actor.", "critic.")),
        ("td3+bc", "td3", ("online.", "targets.")),
        ("td3+bc", "ddpg", ("online.actor.", "targets.actor.")),
        ("cql", "sac", ("actor.", "critics.", "targets.")),
        ("cql", "tqc", "actor."),
    ],
)
def test_an_online_run_begins_as_the_policy_that_it_starts_from(source, online, parts, tmp_path):
    start = train(on_a_box(source, {"net_arch": [5, 7], "activation": "elu"}), tmp_path).snapshots[160]
    spec = on_a_box(online, {"net_arch": None}, start_from=str(start), steps=16)
    plan = SnapshotFile(rlcore.train(spec, tmp_path / "online")[0]).manifest.plan
    with Training(plan) as training:
        training.save(tmp_path / "first.zip")
    first, saved = (SnapshotFile(path).section("networks") for path in (tmp_path / "first.zip", start))
    assert all(first[name].equal(saved[name]) for name in saved if name.startswith(parts))
    assert np.array_equal(
        *(rlcore.load_policy(path).act(OBSERVATION).action for path in (tmp_path / "first.zip", start))
    )


def test_networks_that_do_not_match_are_refused(tmp_path):
    start = str(train(on_a_box("bc"), tmp_path).snapshots[160])
    for message, spec in {
        "start_from: The policy of bc fits only ppo": on_a_box("sac"),
        r"params.net_arch: Must be \[8\]": on_a_box("ppo", {"net_arch": [9]}),
        r"start_from: Its policy has actions of Box\(1\), but this environment has Discrete\(2\)": drifting(
            "ppo"
        ),
    }.items():
        with pytest.raises(rlcore.SpecError, match=message):
            rlcore.train(spec | {"start_from": start}, tmp_path / spec["algorithm"] / str(len(message)))
    with pytest.raises(rlcore.SpecError, match="would act differently"):
        Training(plan_for(on_a_box("ppo", {"activation": "relu"}, start_from=start)))


@pytest.mark.parametrize("name", ALGORITHMS)
def test_a_policy_file_acts_as_its_snapshot_does(name, tmp_path):
    spec = drifting(name, {"normalize_observations": True}, steps=64, evaluation={"episodes": 2, "every": 0})
    _, snapshot = train(spec, tmp_path).snapshots.popitem()
    policy_file.write(SnapshotFile(snapshot), small := tmp_path / "policy.zip")
    assert rlcore.evaluate(small) == rlcore.evaluate(snapshot)
    if name in ("sac", "ppo", "td3"):
        assert all("actor" in key for key in SnapshotFile(small).section("networks"))
