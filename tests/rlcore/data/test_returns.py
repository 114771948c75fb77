import numpy as np
import pytest

from rlcore.algorithms.common.rollouts import rollout_with_gae
from rlcore.core.transitions import VALID, Transitions
from rlcore.data.returns import discounted_cumsum, explained_variance, generalized_advantages, retrace, symlog
from tests.sampling import sampler_of


def test_advantages_stop_at_both_ends_but_bootstrap_only_past_a_truncation():
    column = lambda *values: np.array(values)[:, None]  # noqa: E731
    advantage = generalized_advantages(
        reward=column(1.0, 2.0, 3.0, 4.0),
        value=column(1.0, 1.0, 1.0, 1.0),
        next_value=column(10.0, 10.0, 10.0, 10.0),
        terminated=column(False, True, False, False),
        truncated=column(False, False, True, False),
        gamma=0.5,
        gae_lambda=0.5,
    )
    assert advantage.ravel().tolist() == [5 + 0.25 * 1, 1, 7, 8]


def test_explained_variance():
    target = np.array([1.0, 2.0, 3.0])
    assert [explained_variance(guess, target) for guess in (target + 5, np.zeros(3), -target)] == [1, 0, -3]


def test_retrace_equals_the_recursion_in_acers_algorithm_2():
    reward, action_value, next_value, ratio = np.random.default_rng(0).uniform(0, 2, (4, 9, 1))
    terminated, truncated = np.arange(9)[:, None] == 3, np.arange(9)[:, None] == 6
    expected = np.zeros((9, 1))
    for time in reversed(range(9)):
        following = next_value[time] * ~terminated[time]
        if time not in (3, 6, 8):
            following = following + min(ratio[time + 1, 0], 1) * (expected[time + 1] - action_value[time + 1])
        expected[time] = reward[time] + 0.9 * following
    error = reward + 0.9 * next_value * ~terminated - action_value
    np.testing.assert_allclose(retrace(error, action_value, ratio, terminated | truncated, 0.9), expected)


def test_a_constant_target_has_no_variance_to_explain():
    assert explained_variance(np.array([0.0, 1.0]), np.array([2.0, 2.0])) == 0


@pytest.mark.parametrize("length", [1, 2, 3, 5])
def test_a_discounted_sum_reaches_every_later_step_and_leaves_its_inputs_alone(length):
    terms, discount = np.array([1.0, 2, 4, 8, 16])[-length:], np.array([0.5, 0.25, 1, 0.5, 9])[-length:]
    assert discounted_cumsum(terms, discount).tolist() == [4.5, 7, 20, 16, 16][-length:]
    assert (terms[-1], discount[-1], terms[0]) == (16, 9, 2 ** (5 - length))


def test_symlog_keeps_the_sign_and_compresses_the_size():
    assert symlog(np.array([1 - np.e**2, 0, np.e - 1])) == pytest.approx([-2, 0, 1])


def test_retrace_keeps_environments_apart():
    td_error, ratio = np.array([[1.0, 10], [2, 20]]), np.array([[9, 9], [0.5, 0.25]])
    targets = retrace(td_error, np.zeros((2, 2)), ratio, np.zeros((2, 2), bool), gamma=1)
    assert targets.tolist() == [[1 + 0.5 * 2, 10 + 0.25 * 20], [2, 20]]


def test_explained_variance_does_not_overflow_float32():
    target = np.array([-1e30, 1e30], np.float32)
    assert explained_variance(target / 2, target) == 0.75


def test_a_rollout_bootstraps_from_true_next_observations_and_leaves_reset_steps_out():
    # A truncated step, the reset step, a terminated step, and in the second environment three plain ones.
    observation = np.array([[1, 10], [7, 20], [2, 30]], np.float32)[..., None]
    next_observation = np.array([[7, 20], [2, 30], [9, 40]], np.float32)[..., None]
    terminated, truncated, valid = np.zeros((3, 2), bool), np.zeros((3, 2), bool), np.ones((3, 2), bool)
    truncated[0, 0], valid[1, 0], terminated[2, 0] = True, False, True
    transitions = Transitions(
        observation,
        observation,
        np.float32(valid),
        next_observation,
        terminated,
        truncated,
        None,
        {VALID: valid},
    )
    with sampler_of("Counting-v0", 2) as sampler:
        rollout, _ = rollout_with_gae(transitions, sampler, lambda rows: rows, gamma=0.5, gae_lambda=0)
    assert len(rollout["observation"]) == 6
    targets = set(zip(rollout["observation"][:, 0].tolist(), rollout["value_target"].tolist(), strict=True))
    assert targets == {(1, 4.5), (2, 1), (10, 11), (20, 16), (30, 21)}
