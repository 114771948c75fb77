"""The shared losses, on arrays that are small enough to derive the values independently."""

from math import log, sqrt

import pytest
import torch
from pytest import approx  # noqa: PT013

from rlcore.algorithms.common import losses
from rlcore.algorithms.common.q_learning import dueling_q_values, greedy_action
from tests.rlcore.algorithms.affine import assert_values, gradient, tensor


def test_advantages_are_normalized_by_their_sample_standard_deviation():
    assert losses.normalize_advantages(tensor([1, 3, 8])).tolist() == approx(
        [-3 / sqrt(13), -1 / sqrt(13), 4 / sqrt(13)]
    )
    assert losses.normalize_advantages(tensor([1, 3])).tolist() == approx([-sqrt(0.5), sqrt(0.5)])


def test_one_advantage_or_equal_ones_do_not_turn_into_nan():
    assert losses.normalize_advantages(tensor([7])).tolist() == [7]
    assert losses.normalize_advantages(tensor([7, 7])).tolist() == [0, 0]
    # The standard deviation is as large as the epsilon that is added to it.
    assert losses.normalize_advantages(tensor([-1e-8, 0, 1e-8])).tolist() == approx([-0.5, 0, 0.5])


def test_the_policy_gradient_loss_weights_each_log_probability():
    assert losses.policy_gradient_loss(tensor([-1, -2]), tensor([3, -4])).item() == (3 - 8) / 2


@pytest.mark.parametrize(
    ("ratio", "advantage", "objective", "slope"),
    [
        (1.1, 2, 2.2, 2),
        (0.9, -2, -1.8, -2),
        # A move that helps earns nothing beyond the clip range.
        (1.5, 2, 2.4, 0),
        (0.5, -2, -1.6, 0),
        # A move that hurts is never clipped.
        (0.5, 2, 1.0, 2),
        (1.5, -2, -3.0, -2),
    ],
)
def test_the_clipped_surrogate_is_the_pessimistic_bound(ratio, advantage, objective, slope):
    ratio = tensor(ratio).requires_grad_()
    actual = losses.clipped_surrogate(ratio, tensor(advantage), tensor(0.2))
    assert (actual.item(), *gradient([actual], ratio)) == approx((objective, slope))


def test_ppos_loss_adds_the_value_loss_and_subtracts_the_entropy():
    ratio, advantage = tensor([1.5, 0.5, 1.1, 0.9]), tensor([2, 2, 1, -1])
    policy_loss = -(2.4 + 1 + 1.1 - 0.9) / 4
    assert_values(
        losses.ppo_loss(
            ratio.log(), advantage, tensor([1, -3, 0, 2]), tensor([1, 2, 4, 5]), *tensor([0.2, 0.1, 0.5])
        ),
        total=policy_loss + 0.5 * 3.5 - 0.1 * 3,
        policy_loss=policy_loss,
        value_loss=3.5,
        entropy=3,
        approx_kl=-log(1.5 * 0.5 * 1.1 * 0.9) / 4,
        clip_fraction=0.5,
    )


def test_the_clip_fraction_counts_ratios_on_either_side():
    metrics = losses.ratio_metrics(tensor([2, 0.7, 1.25, 1, 1.15]).log(), tensor(0.2))
    assert metrics["clip_fraction"].item() == approx(3 / 5)
    assert metrics["approx_kl"].item() == approx((1.1 - log(2 * 0.7 * 1.25 * 1.15)) / 5)


def test_importance_weights_scale_rows_and_are_not_renormalized():
    assert losses.weighted_mean(tensor([2, 6]), None).item() == 4
    assert losses.weighted_mean(tensor([2, 6]), tensor([1, 0.25])).item() == 1.75


def test_an_ensembles_td_loss_averages_over_critics_and_rows():
    # The errors are (1, -2, 3) and (3, 0, -1).
    result = losses.ensemble_td_loss(tensor([[2, 0, 6], [4, 2, 2]]), tensor([1, 2, 3]), tensor([1, 0.5, 2]))
    loss = (1 + 9 + 0.5 * 4 + 2 * (9 + 1)) / 6
    assert_values(result, total=loss, critic_loss=loss, q_value=16 / 6, priority=[2, 1, 2])


@pytest.mark.parametrize(("learned", "extra"), [(False, 0), (True, -0.7 * (2 - -1))])
def test_the_soft_actor_maximizes_value_and_entropy_and_its_temperature_follows_the_target(learned, extra):
    log_prob, log_temperature = tensor([-1, -3]).requires_grad_(), tensor(-0.7).requires_grad_()
    result = losses.soft_actor_loss(
        log_prob, tensor([4, 1]), tensor([0.5, 0.5]), log_temperature if learned else None, tensor(-1)
    )
    assert_values(result, total=-3.5 + extra, actor_loss=-3.5, entropy=2, temperature=0.5)
    # The temperature's loss does not reach the policy.
    assert gradient(result, log_prob) == [0.25, 0.25]
    assert gradient(result, log_temperature) == [3 * learned]


def test_quantile_fractions_are_the_midpoints_of_equal_parts():
    assert losses.quantile_midpoints(4, torch.device("cpu")).tolist() == [0.125, 0.375, 0.625, 0.875]


def test_the_quantile_huber_loss_weights_each_side_by_its_fraction():
    # At 0.25 the errors are 0.5, 1.5 and 4. At 0.75 they are -1.5, -0.5 and 2.
    actual = losses.quantile_huber_loss(tensor([[0, 2]]), tensor([0.25, 0.75]), tensor([[0.5, 1.5, 4]]))
    assert actual.tolist() == approx([(0.25 * (0.125 + 1 + 3.5) + 0.25 * (1 + 0.125) + 0.75 * 1.5) / 6])


def test_dueling_q_values_have_the_state_value_as_their_mean():
    q_values = dueling_q_values(tensor([[10, 1, 2, 6], [0, 3, 0, 0]]))
    assert q_values.tolist() == [[8, 9, 13], [2, -1, -1]]
    assert greedy_action(q_values).tolist() == [2, 0]
