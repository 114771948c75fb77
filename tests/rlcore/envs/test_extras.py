"""Atari, Box2D and MuJoCo."""

import gymnasium as gym
import numpy as np
import pytest

import rlcore
from rlcore.envs import catalog, flat_env
from rlcore.planning.needs import needs
from rlcore.planning.resolve import resolve
from rlcore.snapshots.reader import SnapshotFile
from tests.training import plan_for, resume_elsewhere, tiny_spec, train

GAME = "ALE/SpaceInvaders-v5"
ATARI = pytest.mark.extra("atari")


@ATARI
@pytest.mark.parametrize("game", [GAME, "SpaceInvadersNoFrameskip-v4"])
def test_a_game_gets_gymnasiums_preprocessing_and_four_frames(game):
    spec = resolve({"algorithm": "dqn", "env": game, "steps": 1})
    assert (spec.params["clip_rewards"], spec.evaluation.max_length) == (True, 27_000)
    ours = catalog.env_factory(spec)()
    theirs = gym.wrappers.FrameStackObservation(
        gym.wrappers.AtariPreprocessing(gym.make(game, frameskip=1)), 4
    )
    for env in (ours, theirs):
        env.reset(seed=3)
    for action in np.random.default_rng(0).integers(6, size=60):
        assert np.array_equal(ours.step(action)[0], theirs.step(action)[0])
    assert ours.observation_space.shape == (4, 84, 84)


@ATARI
def test_preprocessing_stays_off_for_the_consoles_memory_and_is_refused_elsewhere():
    assert catalog.inspect(
        resolve(tiny_spec(env=GAME, env_args={"obs_type": "ram"}))
    ).observation_space.shape == (128,)
    with pytest.raises(rlcore.SpecError, match="atari_preprocessing: CartPole-v1 is no Atari game"):
        resolve(tiny_spec(atari_preprocessing=True))


@pytest.mark.parametrize(
    ("algorithm", "env", "steps", "params"),
    [
        pytest.param(
            "dqn", GAME, 900, {"n_envs": 1, "train_freq": 50, "exploration_final_eps": 1}, marks=ATARI
        ),
        pytest.param(
            "ppo", GAME, 900, {"n_envs": 1, "n_steps": 50, "n_epochs": 1}, marks=[ATARI, pytest.mark.full]
        ),
        pytest.param("ppo", "LunarLander-v3", 480, {}, marks=pytest.mark.extra("box2d")),
        pytest.param("sac", "Hopper-v5", 240, {}, marks=pytest.mark.extra("mujoco")),
    ],
)
def test_it_runs_and_resumes_exactly(algorithm, env, steps, params, tmp_path):
    reference = train(tiny_spec(algorithm, env, steps, params, snapshots={"every": steps // 6}), tmp_path)
    step = sorted(reference.snapshots)[-2]
    assert SnapshotFile(reference.snapshots[step]).section("sampler")["episodes_ended"]
    (resumed,) = resume_elsewhere([reference.snapshots[step]], tmp_path / "resumed")
    assert (resumed.weights, resumed.approximate, resumed.points) == (
        reference.weights,
        [],
        reference.after(step),
    )
    if env == GAME:
        # An invader is worth 5 to 30 points, though learning sees 1.
        assert all(score > 0 and score % 5 == 0 for score in reference.series("episode/return"))


@ATARI
@pytest.mark.parametrize(
    ("algorithm", "gpu", "frames"),
    [("dqn", "preferred", 100_000), ("acer", "preferred", 50_000), ("cem", "no", 0)],
)
def test_a_game_asks_for_memory_for_each_frame_once(algorithm, gpu, frames):
    short, long = (
        needs(resolve({"algorithm": algorithm, "env": GAME, "steps": steps})) for steps in (1, 10**7)
    )
    assert (long.gpu, long.memory - short.memory) == (gpu, pytest.approx(frames * 84 * 84, rel=0.06))


@ATARI
def test_only_some_episodes_of_a_game_pay_for_a_seed_and_it_still_resumes(tmp_path, monkeypatch):
    from ale_py.env import AtariEnv

    seeds, reset = [], AtariEnv.reset
    monkeypatch.setattr(flat_env, "ATARI_SEED_INTERVAL", 50)
    params = {"n_envs": 1, "learning_starts": 45, "train_freq": 15}
    spec = tiny_spec("dqn", GAME, 150, params, env_args={"max_episode_steps": 80}, snapshots={"every": 45})
    plan = plan_for(spec)
    monkeypatch.setattr(
        AtariEnv, "reset", lambda env, **given: seeds.append(given["seed"]) or reset(env, **given)
    )
    reference = train(plan, tmp_path)
    expected, since = [True], 0
    for length in reference.series("episode/length"):
        expected.append(since + length >= 50)
        since = 0 if expected[-1] else since + length
    assert [seed is not None for seed in seeds] == expected
    assert 2 < sum(expected) < len(expected) / 2
    for step in (45, 90):
        resumed = train(plan, tmp_path / "resumed", reference.snapshots[step], save_after=[])
        assert (resumed.approximate, resumed.points) == ([], reference.after(step))
