"""Every kind of vector environment gives the sampler what a plain environment does."""

import av
import numpy as np
import pytest

import rlcore
from rlcore.data.datasets.minari_files import DatasetFile
from rlcore.export.video import record_video
from rlcore.nn.policies import StatelessPolicy
from rlcore.snapshots.reader import SnapshotFile
from tests.batched_envs import Known, mask_at
from tests.sampling import sampler_for
from tests.training import tiny_spec, train

N_ENVS = 5
MODES = ("NextStep", "SameStep", "Disabled")


def kind(name, **env_args):
    return {"env": f"tests.batched_envs:{name}", "env_args": env_args}


BATCHED = {
    **{f"native {mode}": kind("Native", mode=mode) for mode in MODES},
    **{f"tensors {mode}": kind("Native", mode=mode, tensors=True) for mode in MODES},
    **{f"sync {mode}": kind("in_gymnasium", mode=mode) for mode in MODES},
    "wrapped sync": kind("behind_a_wrapper"),
    "async": kind("in_gymnasium", kind="AsyncVectorEnv"),
}
KINDS = {"plain": (kind("Known"), 0), "processes": (kind("Known"), 2)} | {
    name: (spec, 0) for name, spec in BATCHED.items()
}
pytestmark = pytest.mark.usefixtures("trusted")


def choose(episode, time, row):
    """Episodes differ in length between environments. Some terminate, some are truncated, and some both."""
    return np.minimum((episode * row + time * (row % 3)) % 3, 2 - time % 2)


POLICY = StatelessPolicy(lambda observation: choose(*observation[:, :2].T, np.arange(len(observation))))


def known_transitions(row, count):
    env, transitions = Known(), []
    observation, _ = env.reset()
    for _ in range(count):
        action = choose(*observation[:2], row)
        after, reward, terminated, truncated, info = env.step(action)
        before, after_with_mask = ([*one, *mask_at(one)] for one in (observation, after))
        # Nothing reads the mask after a terminal state.
        seen = after_with_mask[:3] if terminated else after_with_mask
        transitions.append(
            (before, action, reward, seen, terminated, truncated, not observation[1], info["cost"])
        )
        observation = env.reset()[0] if terminated or truncated else after
    return transitions


def transitions_of(rollout, row):
    real = np.ones(len(rollout.reward), bool) if rollout.valid is None else rollout.valid[:, row]
    columns = [rollout.observation, rollout.action[..., 0], *rollout[2:7], rollout.info["cost"]]
    return [
        (before, action, reward, after[:3] if terminated else after, terminated, *rest)
        for before, action, reward, after, terminated, *rest in zip(
            *(column[real, row].tolist() for column in columns), strict=True
        )
    ]


@pytest.mark.parametrize("name", KINDS)
def test_transitions_steps_and_episodes_are_the_known_ones(name):
    spec, processes = KINDS[name]
    with sampler_for(spec, N_ENVS, processes, info_keys=("cost",), log_info={"cost": "sum"}) as sampler:
        episodes = []
        sampler.on_episode = lambda step, metrics: episodes.append(metrics)
        rollouts = [sampler.steps(POLICY, n) for n in (1, 1, 7, 1, 1, 1, 20)]
    expected_episodes, count = [], 0
    for row in range(N_ENVS):
        got = [transition for rollout in rollouts for transition in transitions_of(rollout, row)]
        assert len(got) >= 21
        assert got == known_transitions(row, len(got))
        count, total, cost = count + len(got), 0, 0
        for _, _, reward, after, terminated, truncated, _, step_cost in got:
            total, cost = total + reward, cost + step_cost
            if terminated or truncated:
                expected_episodes.append((total, after[1], float(terminated), cost))
                total = cost = 0
    assert sampler.steps_taken == count
    assert (count < 32 * N_ENVS) == (name in ("native NextStep", "tensors NextStep", "wrapped sync"))
    logged = [tuple(episode[key] for key in ("return", "length", "success", "cost")) for episode in episodes]
    assert sorted(logged) == sorted(expected_episodes)
    assert {success for _, _, success, _ in logged} == {0, 1}


@pytest.mark.parametrize("name", [name for name in KINDS if name != "processes"])
def test_exactly_the_episodes_asked_for_are_played_and_counted(name):
    with sampler_for(KINDS[name][0], N_ENVS, max_length=3) as sampler:
        sampler.steps(POLICY, 2)
        for count in (1, 7, 11):
            before = sampler.steps_taken
            trajectories = sampler.trajectories(POLICY, count)
            assert len(trajectories) == count
            assert sampler.steps_taken - before == sum(len(one.reward) for one in trajectories)
            for observation, action, reward in trajectories:
                assert observation[:, 1].tolist() == list(range(len(reward)))
                assert reward.tolist() == (10 * (observation[:, 1] + 1) + action[:, 0]).tolist()
                assert len(reward) == 3 or (len(reward) < 3 and action.sum() >= 3)
        assert not sampler.steps(POLICY, 1).observation[0, :, 1].any()


@pytest.mark.parametrize("name", ["native NextStep", "tensors SameStep", "sync Disabled"])
def test_a_run_evaluates_films_and_records_on_it(name, tmp_path):
    spec = tiny_spec(
        **BATCHED[name], steps=48, log_info={"cost": "max"}, evaluation={"episodes": 7, "every": 0}
    )
    result = train(spec, tmp_path)
    (path,) = result.snapshots.values()
    assert result.series("eval/episodes") == [7]
    assert 0 <= result.series("eval/success")[0] <= 1 < result.series("eval/cost")[0] <= 4
    assert max(result.series("episode/return")) < 110

    snapshot = SnapshotFile(path)
    (filmed,) = record_video(snapshot, snapshot.manifest.plan.spec, tmp_path / "video.webm", 0)
    with av.open(str(tmp_path / "video.webm")) as video:
        assert len(list(video.decode())) == sum(episode["length"] for episode in filmed.episodes)

    rlcore.record(path, tmp_path / "data.zip", episodes=3, noise=1, trust_code=True)
    with DatasetFile(tmp_path / "data.zip") as file:
        for episode in file.episodes():
            assert episode.observations[:, 1].tolist() == list(range(len(episode.rewards) + 1))
            assert episode.observations[1:, 2].tolist() == episode.actions.cumsum().tolist()
            assert (episode.actions[1::2] < 2).all()
