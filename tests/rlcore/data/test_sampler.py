import numpy as np
import pytest

import rlcore
from rlcore.nn.policies import StatelessPolicy
from rlcore.training.loop import Training
from tests.envs import Counting
from tests.probes import built
from tests.sampling import YES, sampler_of
from tests.training import plan_for, tiny_spec, train


@pytest.mark.parametrize("subprocesses", [False, True])
def test_no_transition_joins_two_episodes(subprocesses):
    with sampler_of("Counting-v0", 4, subprocesses) as sampler:
        lengths = []
        sampler.on_episode = lambda step, metrics: lengths.append(metrics["length"])
        steps = sampler.steps(YES, 7)
    assert steps.observation[:, 0, 0].tolist() == [0, 1, 2, 0, 1, 2, 0]
    assert (steps.next_observation == steps.observation + 1).all()
    assert lengths == [3] * 8


def test_the_step_count_is_the_environments_own(tmp_path):
    Counting.steps_taken = 0
    result = train(tiny_spec(env="Counting-v0", steps=96, params={"n_envs": 4}), tmp_path)
    assert list(result.snapshots) == [Counting.steps_taken] == [96]
    assert result.series("episode/length") == [3] * 32


def test_both_end_flags_survive_wrappers():
    with sampler_of("StayOrQuit-v0", 2) as sampler:
        steps = sampler.steps(StatelessPolicy(lambda observation: np.array([1, 0])), 1)
    assert (steps.terminated.tolist(), steps.truncated.tolist()) == ([[False, True]], [[True, True]])


def test_evaluation_does_not_favour_short_episodes():
    with sampler_of("ShortOrLong-v0", 8) as sampler:
        lengths = [episode.length for _ in range(150) for episode in sampler.episodes(YES, 8)]
    # Three standard errors. The first 8 to end would average under 15.
    assert np.mean(lengths) == pytest.approx(50.5, abs=4.3)


@pytest.mark.parametrize("episodes", [1, 3, 4, 5, 9])
def test_exactly_the_episodes_asked_for_are_evaluated(episodes, tmp_path):
    spec = tiny_spec(env="Counting-v0", steps=16, evaluation={"episodes": episodes, "envs": 4})
    Counting.steps_taken = 0
    result = train(spec, tmp_path)
    assert result.series("eval/episodes") == [episodes]
    assert Counting.steps_taken == 16 + 3 * episodes
    assert rlcore.evaluate(result.snapshots[16], episodes=episodes + 1, envs=4) == [3] * (episodes + 1)


def test_an_endless_evaluation_episode_is_cut(tmp_path):
    spec = tiny_spec(
        env="Counting-v0", env_args={"length": -1}, evaluation={"episodes": 1, "max_length": 7, "every": 0}
    )
    assert train(spec, tmp_path).series("eval/return") == [7]


def test_updates_by_episodes_fall_where_the_ratio_puts_them():
    replay = built(
        "dqn", "discrete", n_envs=1, update_unit="episodes", learning_starts=5, train_freq=2
    )._replay
    with sampler_of("Counting-v0", length=5) as sampler:
        granted = [(replay.collect(sampler, YES), sampler.steps_taken) for _ in range(10)]
    assert [step for updates, step in granted for _ in range(updates)] == [25, 35, 45]


def test_an_error_in_a_subprocess_environment_comes_back_whole():
    with (
        sampler_of("Faulty-v0", subprocesses=True, at=2) as sampler,
        pytest.raises(RuntimeError, match="snapped"),
    ):
        sampler.steps(YES, 5)


def test_blackjacks_tuples_train(tmp_path):
    result = train(tiny_spec("dqn", "Blackjack-v1"), tmp_path)
    assert rlcore.load_policy(result.snapshots[160])((14, 10, 0)) in (0, 1)


def test_an_episode_can_be_reported_before_its_rollout_is_over(tmp_path):
    heard, Counting.steps_taken = [], 0
    spec = tiny_spec(env="Counting-v0", steps=9, params={"n_envs": 1, "n_steps": 9})
    with Training(plan_for(spec)) as training:
        (report,) = training.run(lambda points: heard.append((Counting.steps_taken, points[0])))
        assert training.save(tmp_path / "last.zip").points["episode/return"] == 3
    assert heard == [(step, ("episode/return", step, 3)) for step in (3, 6, 9)]
    assert "episode/return" not in [point.name for point in report.points]
