from math import log, pi

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete, MultiDiscrete, Tuple
from torch import distributions

from rlcore.envs.spaces import ActionCodec
from rlcore.nn.distributions import ActionDistribution, select, squashed_gaussian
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


# Two continuous numbers, then a choice of two and a choice of three.
MIXED = ActionDistribution(ActionCodec(Tuple([Box(-1, 1, (2,)), MultiDiscrete([2, 3])])))
OUTPUT = torch.tensor([[0.5, -1, 0, log(3), log(2), 0, 0], [2, 0, log(4), 0, 0, log(2), log(5)]])
PROBABILITIES = [[(1 / 4, 3 / 4), (1 / 2, 1 / 4, 1 / 4)], [(4 / 5, 1 / 5), (1 / 8, 2 / 8, 5 / 8)]]
LOG_STD = torch.tensor([log(2), log(0.25)])


def test_the_mode_has_the_means_and_the_likeliest_choices():
    assert MIXED.output_size == 7
    expected = [[0.5, -1, 1, 0], [2, 0, 0, 2]]
    assert MIXED.mode(OUTPUT).tolist() == MIXED.numpy_mode(OUTPUT.numpy()).tolist() == expected


@pytest.mark.parametrize("choices", [[], [2], [2, 3]])
def test_a_sample_adds_scaled_noise_to_the_means(choices):
    distribution = ActionDistribution(ActionCodec(Tuple([Box(-1, 1, (2,)), *map(Discrete, choices)])))
    output, std = OUTPUT.numpy()[:, : distribution.output_size], np.array([2, 0.25])
    noise = np.random.default_rng(0).standard_normal((2, 2))
    action = distribution.sample(output, std, np.random.default_rng(0))
    np.testing.assert_allclose(action[:, :2], [[0.5, -1], [2, 0]] + noise * std, rtol=1e-6)


def test_each_of_several_choices_is_drawn_by_its_own_softmax():
    distribution = ActionDistribution(ActionCodec(MultiDiscrete([2, 3])))
    output = np.tile(OUTPUT.numpy()[1, 2:], (20_000, 1))
    first, second = distribution.sample(output, np.zeros(0), np.random.default_rng(0)).astype(int).T
    frequencies = np.bincount(3 * first + second) / len(output)
    assert frequencies == pytest.approx(np.outer(*PROBABILITIES[1]).ravel(), abs=0.01)


def test_a_rows_log_probability_does_not_depend_on_the_size_of_another_rows_logits():
    distribution = ActionDistribution(ActionCodec(Discrete(2)))
    output, action = np.array([[1000, 1000], [0, log(3)]]), np.ones((2, 1))
    assert distribution.numpy_log_prob(output, np.zeros(0), action) == pytest.approx([log(0.5), log(0.75)])


def test_an_action_is_encoded_within_its_bounds_and_with_one_hot_choices():
    encoded = MIXED.encode(np.array([[[-1.5, 1.5, 1, 0], [0.25, -0.5, 0, 2]]]))
    assert encoded.tolist() == [[[-1, 1, 0, 1, 1, 0, 0], [0.25, -0.5, 1, 0, 0, 0, 1]]]
    assert encoded.dtype == np.float32
    assert ActionDistribution(ActionCodec(SPACES["infinite"])).encode(np.array([[7.0]])).tolist() == [[7]]


@pytest.mark.parametrize("log_std", [LOG_STD, LOG_STD.expand(2, 2)], ids=["shared", "for each row"])
def test_densities_and_entropies_add_up_within_each_row(log_std):
    action = torch.tensor([[2.5, -1, 0, 1], [2, 0.5, 0, 2]])
    log_prob, entropy = MIXED.log_prob_and_entropy(OUTPUT, log_std, action)
    peak = -log(2 * pi * 2 * 0.25)
    assert log_prob.tolist() == pytest.approx([peak - 1 / 2 + log(1 / 16), peak - 4 / 2 + log(1 / 2)])
    choices = [-sum(p * log(p) for choice in row for p in choice) for row in PROBABILITIES]
    assert entropy.tolist() == pytest.approx([1 - peak + discrete for discrete in choices])


def test_the_kl_divergence_adds_up_within_each_row():
    new = torch.tensor([[1.0, 1, 0, 0, 0, 0, 0], [1, 1, 5, 5, -3, -3, -3]])
    kl = MIXED.kl_divergence(OUTPUT, LOG_STD, new, torch.tensor([log(4), log(0.5)]))
    # Both deviations double, and the choices become uniform.
    widening = 2 * (log(2) + 1 / 8 - 1 / 2)
    shifts = [(0.5**2 / 16 + 2**2 / 0.25) / 2, (1 / 16 + 1 / 0.25) / 2]
    choices = [sum(p * log(p * len(choice)) for choice in row for p in choice) for row in PROBABILITIES]
    assert kl.tolist() == pytest.approx([widening + shifts[row] + choices[row] for row in (0, 1)])


def test_a_squashed_gaussian_has_an_action_and_a_density_for_each_row():
    # Before the tanh they are at log 2 and log 3, which become 0.6 and 0.8.
    mean, noise = torch.tensor([[log(2) - 2], [log(3) + 4]]), torch.tensor([[1.0], [-2.0]])
    action, log_prob = squashed_gaussian(mean, torch.full((2, 1), log(2)), noise)
    assert action[:, 0].tolist() == pytest.approx([0.6, 0.8])
    peak = -log(2 * (2 * pi) ** 0.5)
    assert log_prob.tolist() == pytest.approx([peak - 0.5 - log(0.64), peak - 2 - log(0.36)])


def test_select_takes_one_action_of_each_row():
    values, action = torch.arange(12.0).view(2, 3, 2), torch.tensor([2.0, 0.0])
    assert select(values, action).tolist() == [[4, 5], [6, 7]]
    assert select(values[:, :, 1], action).tolist() == [5, 7]


@pytest.mark.parametrize("name", ["discrete", "matrix", "multi-discrete", "dict"])
def test_numpy_gives_the_log_probabilities_that_torch_does(name):
    codec, rng = ActionCodec(SPACES[name]), np.random.default_rng(0)
    distribution = ActionDistribution(codec)
    output = 30 * rng.standard_normal((9, distribution.output_size), np.float32)
    log_std = rng.standard_normal(codec.continuous, np.float32)
    action = distribution.sample(output / 30, 1.0, rng)
    expected, _ = distribution.log_prob_and_entropy(*map(torch.from_numpy, (output, log_std, action)))
    np.testing.assert_allclose(
        distribution.numpy_log_prob(output, log_std, action), expected, rtol=1e-5, atol=1e-5
    )
