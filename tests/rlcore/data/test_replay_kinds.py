"""Replay by priority, in hindsight and by segments."""

from functools import partial

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict

import rlcore
from rlcore.data.replay.hindsight import HindsightReplayBuffer
from rlcore.data.replay.observations import ObservationStorage
from rlcore.data.replay.prioritized import PrioritizedReplayBuffer, SumTree
from rlcore.data.replay.segments import SegmentReplayBuffer
from rlcore.envs.goals import Goals
from rlcore.envs.tasks import BitFlipping
from rlcore.planning.resolve import resolve
from tests.rlcore.data.test_replay import NUMBER, history, part
from tests.sampling import RAW
from tests.training import tiny_spec, train

NUMBERS = partial(ObservationStorage, NUMBER)


@pytest.mark.parametrize("size", [1, 32, 33, 5000])
def test_the_sum_tree_finds_what_a_search_of_running_totals_finds(size):
    rng, tree = np.random.default_rng(0), SumTree(size)
    for _ in range(2):
        values = rng.random(size) * (np.arange(size) % 3 == 0)
        tree.set(np.arange(size), values)
    shares = np.append(rng.random(1000), [0, 1 - 1e-16])
    expected = np.searchsorted(values.cumsum(), shares * values.cumsum()[-1], side="right")
    assert tree.find(shares).tolist() == expected.tolist()


def test_transitions_are_drawn_by_a_power_of_their_errors_and_weighted_back():
    replay, steps = (
        PrioritizedReplayBuffer(4, 1, 1, NUMBERS, np.random.default_rng(0), alpha=0.5),
        history(7, 1, 0),
    )
    replay.add(part(steps, slice(6)))
    batch, _, slots = replay.sample_by_priority(4, RAW, 0.9, 1, beta=1)
    errors = {2: 100, 3: -1, 4: 4, 5: 49}
    replay.update_priorities(slots, np.array([errors[number] for number in batch.observation[:, 0]]))
    # The newest pushes out the oldest, and begins with the highest priority so far.
    replay.add(part(steps, slice(6, 7)))
    batch, weight, _ = replay.sample_by_priority(2000, RAW, 0.9, 1, beta=0.5)
    observation, first, counts = np.unique(batch.observation, return_index=True, return_counts=True)
    assert observation.tolist() == [3, 4, 5, 6]
    np.testing.assert_allclose(counts, [100, 200, 700, 1000], atol=1)
    np.testing.assert_allclose(weight[first], np.array([1, 2, 7, 10]) ** -0.5, rtol=1e-4)
    assert (batch.next_observation == batch.observation + 1).all()


@pytest.mark.parametrize("strategy", ["future", "final", "episode"])
def test_hindsight_swaps_in_goals_of_the_same_episode_and_asks_the_environment_for_the_outcome(strategy):
    space = Dict({name: Box(-np.inf, np.inf, (1,)) for name in ("achieved_goal", "desired_goal")})
    steps, own_goal = history(40, 2, 0.2), 0.25
    with_goal = partial(np.insert, obj=1, values=own_goal, axis=2)
    replay = HindsightReplayBuffer(
        *(30, 2, 1, partial(ObservationStorage, space), np.random.default_rng(0)),
        goals=Goals(space, BitFlipping),
        strategy=strategy,
        relabel_probability=0.8,
    )
    replay.add(
        steps._replace(
            observation=with_goal(steps.observation), next_observation=with_goal(steps.next_observation)
        )
    )

    episode, expected = steps.first.cumsum(axis=0), set()
    for time, copy in ((time, copy) for time in range(25, 40) for copy in (0, 1)):
        observation, reached = steps.observation[time, copy, 0], steps.next_observation[time, copy, 0]
        expected.add(
            (
                observation,
                own_goal,
                reached,
                own_goal,
                steps.reward[time, copy],
                not steps.terminated[time, copy],
            )
        )
        held = [other for other in range(25, 40) if episode[other, copy] == episode[time, copy]]
        for other in {"future": held[held.index(time) :], "final": held[-1:], "episode": held}[strategy]:
            goal = steps.next_observation[other, copy, 0]
            expected.add((observation, goal, reached, goal, other == time, other != time))
    batch = replay.sample(20_000, RAW, gamma=1)
    rows = np.column_stack([batch.observation, batch.next_observation, batch.reward, batch.discount])
    assert set(map(tuple, rows)) == expected
    assert (rows[:, 1] == own_goal).mean() == pytest.approx(0.2, abs=0.01)


def test_segments_are_unbroken_stretches_of_what_is_still_held():
    steps = history(40, 2, 0.2)
    replay = SegmentReplayBuffer(30, 2, 1, NUMBER, np.random.default_rng(0))
    replay.add(steps._replace(extras={"probabilities": -steps.observation}))
    drawn = replay.sample_segments(4, 500)
    time, copy = np.divmod(drawn.observation[..., 0].astype(int), 2)
    assert (set(time[0]), set(np.diff(time, axis=0).ravel())) == (set(range(25, 37)), {1})
    for name in ("action", "reward", "next_observation", "terminated"):
        assert np.array_equal(getattr(drawn, name), getattr(steps, name)[time, copy])
    assert np.array_equal((drawn.terminated | drawn.truncated)[:-1], steps.first[time, copy][1:])
    assert np.array_equal(drawn.extras["probabilities"], -drawn.observation)


LEARNING = {
    "net_arch": [64],
    "n_envs": 8,
    "n_steps": 1,
    "batch_size": 64,
    "buffer_size": 10_000,
    "train_freq": 1,
}


def final_return(name, env, steps, params, tmp_path, **rest):
    params = LEARNING | {"gamma": 0.8, "learning_rate": 5e-3, "gradient_steps": 2} | params
    spec = tiny_spec(name, env, steps, params, evaluation={"episodes": 50, "every": 0}, **rest)
    return train(spec, tmp_path).series("eval/return")[0]


@pytest.mark.slow
def test_dqn_flips_8_bits_only_with_hindsight(tmp_path):
    uniform, hindsight = (
        final_return("dqn", "rldeck/BitFlipping-v0", 8000, {"replay": kind}, tmp_path, env_args={"n_bits": 8})
        for kind in ("uniform", "hindsight")
    )
    assert uniform < 0.5 < 0.8 < hindsight


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["td3", *(pytest.param(name, marks=pytest.mark.full) for name in ("ddpg", "sac"))]
)
def test_continuous_methods_reach_goals_with_hindsight(name, tmp_path):
    # Acting at random scores about -9.9, and the best policy about -1.5.
    assert final_return(name, "Reach-v0", 12_000, {"replay": "hindsight", "tau": 0.1}, tmp_path) > -6


def test_hindsight_is_refused_without_goals_and_is_no_algorithm():
    with pytest.raises(
        rlcore.SpecError, match=r"params.replay: hindsight needs goals, and CartPole-v1 has none"
    ):
        resolve(tiny_spec("dqn", params={"replay": "hindsight", "n_steps": 1}))
    with pytest.raises(
        rlcore.SpecError, match=r"HER is a replay buffer. Use dqn, ddpg, td3 or sac with params.replay"
    ):
        resolve({"algorithm": "HER", "env": "CartPole-v1", "steps": 1})
