import numpy as np
import pytest
import torch
from torch import distributions

from rlcore.data.normalizer import RunningMoments
from rlcore.data.returns import explained_variance, generalized_advantages
from rlcore.envs.spaces import ActionCodec
from rlcore.nn.distributions import ActionDistribution, squashed_gaussian
from tests.envs import SPACES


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


def test_running_moments_equal_those_of_all_rows_together():
    rows, moments = np.random.default_rng(0).normal(1e4, 3, (100, 2)), RunningMoments(2)
    for batch in np.split(rows, [1, 7, 60]):
        moments.update(batch)
    np.testing.assert_allclose([moments.mean, moments.variance], [rows.mean(0), rows.var(0)])


def test_a_mixed_action_has_the_density_and_entropy_of_its_parts():
    output, log_std = torch.tensor([[0.2, 1.0, -1.0]]), torch.tensor([-0.5])
    mixed = ActionDistribution(ActionCodec(SPACES["tuple"]))
    log_prob, entropy = mixed.log_prob_and_entropy(output, log_std, torch.tensor([[0.7, 1.0]]))
    normal, choice = distributions.Normal(0.2, log_std.exp()), distributions.Categorical(logits=output[:, 1:])
    torch.testing.assert_close(
        log_prob, normal.log_prob(torch.tensor(0.7)) + choice.log_prob(torch.tensor(1))
    )
    torch.testing.assert_close(entropy, normal.entropy() + choice.entropy())


def test_choices_are_drawn_by_their_softmax():
    output = np.tile(np.log([0.2, 0.3, 0.5]), (20_000, 1))
    drawn = ActionDistribution(ActionCodec(SPACES["offset"])).sample(
        output, np.zeros(0), np.random.default_rng(0)
    )
    assert np.bincount(drawn.ravel().astype(int)) / len(drawn) == pytest.approx([0.2, 0.3, 0.5], abs=0.02)


def test_the_squashed_gaussian_has_the_transformed_density():
    mean, log_std, noise = torch.tensor([[[0.3, -1.0]], [[-0.2, 0.4]], [[1.0, -0.5]]])
    action, log_prob = squashed_gaussian(mean, log_std, noise)
    normal = distributions.Normal(mean, log_std.exp())
    expected = distributions.TransformedDistribution(normal, distributions.TanhTransform()).log_prob(action)
    torch.testing.assert_close(log_prob, expected.sum(1))
    assert squashed_gaussian(mean + 100, log_std, noise)[1].isfinite().all()
