"""The targets and losses of off-policy algorithms, against the same thing worked out another way."""

import math

import numpy as np
import pytest
import torch
from torch import distributions, nn

from rlcore.algorithms.c51 import categorical_projection
from rlcore.algorithms.common.losses import quantile_huber_loss
from rlcore.nn.noisy_layers import NoisyNetwork
from rlcore.nn.parameters import parameters_to_vector, vector_to_parameters
from tests.probes import built, normal

OBSERVATION, NEXT_OBSERVATION, NOISE, ACTION = normal(4, 6, 1)
REWARD, DISCOUNT = normal(6, seed=1), torch.tensor([0.9, 0.9, 0.0, 0.9, 0.5, 0.9])
CHOICE = torch.tensor([0, 1, 1, 0, 1, 0])
CONTINUOUS, DISCRETE = (
    (OBSERVATION, action, REWARD, NEXT_OBSERVATION, DISCOUNT) for action in (ACTION, CHOICE[:, None])
)
TEMPERATURE = torch.tensor(0.3)


def randomized(name, kind, **params):
    """Its target networks differ from its online ones."""
    algorithm = built(name, kind, **params)
    parameters = list(algorithm.networks.parameters())
    vector_to_parameters(0.7 * normal(len(parameters_to_vector(parameters)), seed=2), parameters)
    return algorithm


def member(ensemble, index, *inputs):
    (first, last), (first_bias, last_bias) = ensemble.weights, ensemble.biases
    return (torch.cat(inputs, dim=1) @ first[index] + first_bias[index]).relu() @ last[index] + last_bias[
        index
    ]


def pinball(quantiles, fractions, samples):
    """Equation 10 of Dabney et al. 2018, averaged over every pair."""
    pairs = [
        (fraction, sample - quantile)
        for quantile, fraction in zip(quantiles, fractions, strict=True)
        for sample in samples
    ]
    terms = [
        abs(tau - float(miss < 0)) * (miss**2 / 2 if abs(miss) <= 1 else abs(miss) - 0.5)
        for tau, miss in pairs
    ]
    return sum(terms) / len(terms)


def test_the_categorical_projection_by_hand():
    atoms, probabilities = torch.tensor([0.0, 1, 2, 3]), torch.tensor([[0.1, 0.2, 0.3, 0.4]] * 4)
    reward, discount = torch.tensor([[0.25, 1, 1.5, -9], [0.5, 1, 0, 1]])[:, :, None]
    expected = [
        [
            0.1 * 0.75 + 0.2 * 0.25,
            0.1 * 0.25 + 0.2 * 0.75 + 0.3 * 0.75 + 0.4 * 0.25,
            0.3 * 0.25 + 0.4 * 0.75,
            0,
        ],
        # Exactly on atoms, and past the last.
        [0, 0.1, 0.2, 0.7],
        # The episode ended.
        [0, 0.5, 0.5, 0],
        [1, 0, 0, 0],
    ]
    torch.testing.assert_close(
        categorical_projection(probabilities, reward + discount * atoms, atoms), torch.tensor(expected)
    )


def test_the_categorical_projection_measures_distances_in_atom_spacings():
    projected = categorical_projection(
        torch.tensor([[1.0, 0]]), torch.tensor([[1.0, 1]]), torch.tensor([0.0, 4])
    )
    assert projected.tolist() == [[0.75, 0.25]]


def test_rainbows_loss_is_a_weighted_cross_entropy_to_a_double_q_target():
    algorithm = randomized("rainbow", "discrete", n_atoms=5, v_min=-2, v_max=2)
    online, target = algorithm.networks["online"], algorithm.networks["target"]
    noise, weight, atoms = normal(3, online.layers.noise_size), normal(6).abs(), torch.arange(-2.0, 3)

    def probabilities(network, observation, noise):
        value, *advantages = network.layers(observation, noise).view(6, 3, 5).unbind(1)
        return torch.stack(
            [value + advantage - sum(advantages) / 2 for advantage in advantages], dim=1
        ).softmax(dim=2)

    best, expected = (
        (probabilities(online, NEXT_OBSERVATION, noise[1]) @ atoms).argmax(dim=1),
        torch.zeros(6, 6),
    )
    for row, atom in np.ndindex(6, 5):
        place = (REWARD[row] + DISCOUNT[row] * atoms[atom]).clamp(-2, 2).item() + 2
        mass, below = (
            probabilities(target, NEXT_OBSERVATION, noise[0])[row, best[row], atom],
            math.floor(place),
        )
        expected[row, below : below + 2] += mass * torch.tensor([1 - (place - below), place - below])
    losses = -(expected[:, :5] * probabilities(online, OBSERVATION, noise[2])[range(6), CHOICE].log()).sum(
        dim=1
    )
    torch.testing.assert_close(algorithm._loss(*DISCRETE, noise, weight)[0], (weight * losses).mean())


def test_a_noisy_layer_is_one_with_factorised_noise_on_its_weights():
    network = NoisyNetwork(nn.Sequential(nn.Linear(3, 2)), noisy=True)
    layer, inputs, noise = network.layers[0], normal(4, 3), normal(5, seed=1)
    before, after = (noise.sign() * noise.abs().sqrt()).split([3, 2])
    weight = layer.mean.weight + 0.5 / 3**0.5 * torch.outer(after, before)
    torch.testing.assert_close(
        network(inputs, noise), inputs @ weight.T + layer.mean.bias + 0.5 / 3**0.5 * after
    )
    assert network(inputs).equal(layer.mean(inputs))


def test_the_quantile_loss_is_least_at_the_quantiles():
    samples, guesses = torch.arange(0.0, 1000)[None], torch.arange(0.0, 1000, 10)[:, None]
    least = [
        guesses[quantile_huber_loss(guesses, torch.tensor([fraction]), samples).argmin()]
        for fraction in (0.1, 0.5, 0.8)
    ]
    assert least == [100, 500, 800]


def test_qr_dqn_regresses_midpoint_quantiles_on_those_of_the_best_next_action():
    algorithm = randomized("qr-dqn", "discrete", n_quantiles=2)
    quantiles, next_values = (
        algorithm.networks["online"](OBSERVATION),
        algorithm.networks["target"](NEXT_OBSERVATION),
    )
    losses = [
        2
        * pinball(
            quantiles[row, CHOICE[row]],
            [0.25, 0.75],
            REWARD[row] + DISCOUNT[row] * max(next_values[row], key=sum),
        )
        for row in range(6)
    ]
    torch.testing.assert_close(algorithm._loss(*DISCRETE)[0], sum(losses) / 6)


def test_iqn_regresses_drawn_fractions_through_their_cosine_embedding():
    algorithm = randomized("iqn", "discrete", n_quantiles=3, n_policy_quantiles=2)
    fractions, next_fractions = normal(2, 6, 3).sigmoid()

    def quantiles(name, observation, taus):
        network = algorithm.networks[name]
        cosines = torch.tensor([[math.cos(math.pi * index * tau) for index in range(64)] for tau in taus])
        return network.head(network.trunk(observation) * network.embedding(cosines).relu())

    losses = []
    for row in range(6):
        best = quantiles("target", NEXT_OBSERVATION[row], [0.25, 0.75]).mean(dim=0).argmax()
        samples = (
            REWARD[row]
            + DISCOUNT[row]
            * quantiles("target", NEXT_OBSERVATION[row], next_fractions[row].tolist())[:, best]
        )
        predicted = quantiles("online", OBSERVATION[row], fractions[row].tolist())[:, CHOICE[row]]
        losses.append(3 * pinball(predicted, fractions[row], samples))
    actual, _ = algorithm._loss(*DISCRETE, fractions, next_fractions)
    torch.testing.assert_close(actual, sum(losses) / 6, rtol=1e-4, atol=1e-4)


def test_nfq_regresses_on_the_frozen_networks_best_value():
    algorithm = randomized("nfq", "discrete")
    values, next_values = (
        algorithm.networks["online"](OBSERVATION),
        algorithm.networks["frozen"](NEXT_OBSERVATION),
    )
    errors = [
        values[row, CHOICE[row]] - REWARD[row] - DISCOUNT[row] * max(next_values[row]) for row in range(6)
    ]
    torch.testing.assert_close(algorithm._loss(*DISCRETE)[0], sum(error**2 for error in errors) / 6)


@pytest.mark.parametrize(("name", "critics"), [("td3", 2), ("ddpg", 1)])
def test_td3_takes_its_smallest_critic_at_a_smoothed_action_and_maximizes_its_first(name, critics):
    algorithm = randomized(name, "box")
    online, targets = algorithm.networks["online"], algorithm.networks["targets"]
    smoothed = (targets["actor"](NEXT_OBSERVATION) + NOISE).clamp(-1, 1)
    next_values = torch.cat(
        [member(targets["critics"], index, NEXT_OBSERVATION, smoothed) for index in range(critics)], dim=1
    )
    values = torch.cat(
        [member(online["critics"], index, OBSERVATION, ACTION) for index in range(critics)], dim=1
    )
    target = REWARD + DISCOUNT * next_values.min(dim=1).values
    torch.testing.assert_close(
        algorithm._critic_loss(*CONTINUOUS, NOISE)[0], (values.T - target).square().mean()
    )
    climbed = member(online["critics"], 0, OBSERVATION, online["actor"](OBSERVATION))
    torch.testing.assert_close(algorithm._actor_loss(OBSERVATION)[0], -climbed.mean())


def test_redq_takes_the_smaller_of_the_drawn_critics():
    algorithm = randomized("redq", "box", n_critics=4, ent_coef=0.3)
    actor, critics, targets = algorithm.networks.values()
    action, log_prob = actor.sample_with_log_prob(NEXT_OBSERVATION, NOISE)
    next_values = torch.minimum(*(member(targets, index, NEXT_OBSERVATION, action)[:, 0] for index in (3, 1)))
    values = torch.stack([member(critics, index, OBSERVATION, ACTION)[:, 0] for index in range(4)])
    expected = (values - REWARD - DISCOUNT * (next_values - 0.3 * log_prob)).square().mean()
    actual, _ = algorithm._critic_loss(*CONTINUOUS, NOISE, TEMPERATURE, subset=torch.tensor([3.0, 1.0]))
    torch.testing.assert_close(actual, expected)


def test_tqc_drops_the_highest_of_all_its_critics_quantiles():
    algorithm = randomized("tqc", "box", n_quantiles=3, top_quantiles_to_drop_per_net=1, ent_coef=0.3)
    actor, critics, targets = algorithm.networks.values()
    action, log_prob = actor.sample_with_log_prob(NEXT_OBSERVATION, NOISE)
    pooled = torch.cat([member(targets, index, NEXT_OBSERVATION, action) for index in (0, 1)], dim=1)
    losses = []
    for row, index in np.ndindex(6, 2):
        samples = [
            REWARD[row] + DISCOUNT[row] * (quantile - 0.3 * log_prob[row])
            for quantile in sorted(pooled[row])[:4]
        ]
        losses.append(
            pinball(member(critics, index, OBSERVATION, ACTION)[row], [1 / 6, 3 / 6, 5 / 6], samples)
        )
    torch.testing.assert_close(algorithm._critic_loss(*CONTINUOUS, NOISE, TEMPERATURE)[0], sum(losses) / 12)


def test_discrete_sac_sums_over_actions_and_its_actor_approaches_the_boltzmann_policy():
    algorithm = randomized("discrete-sac", "discrete", ent_coef=0.3)
    actor, critics, targets = algorithm.networks.values()
    policy = distributions.Categorical(logits=actor.layers(NEXT_OBSERVATION))
    smaller = torch.minimum(*(member(targets, index, NEXT_OBSERVATION) for index in (0, 1)))
    target = REWARD + DISCOUNT * (policy.probs * (smaller - 0.3 * policy.logits)).sum(dim=1)
    values = torch.stack([member(critics, index, OBSERVATION) for index in (0, 1)])
    expected = (values[:, range(6), CHOICE] - target).square().mean()
    torch.testing.assert_close(algorithm._critic_loss(*DISCRETE, TEMPERATURE)[0], expected)

    scaled, policy = (
        values.min(dim=0).values / 0.3,
        distributions.Categorical(logits=actor.layers(OBSERVATION)),
    )
    divergence = distributions.kl_divergence(policy, distributions.Categorical(logits=scaled))
    actual, _ = algorithm._actor_loss(OBSERVATION, TEMPERATURE, torch.zeros(()))
    torch.testing.assert_close(actual, 0.3 * (divergence - scaled.logsumexp(dim=1)).mean())
