import numpy as np
import pytest
import torch
from torch import distributions

from rlcore.envs.spaces import ActionCodec
from rlcore.nn.distributions import ActionDistribution, squashed_gaussian
from tests.envs import SPACES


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
