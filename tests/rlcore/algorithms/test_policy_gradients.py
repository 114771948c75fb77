"""What sets each policy gradient method apart, against the same thing worked out another way."""

import numpy as np
import pytest
import torch
from scipy import optimize
from torch import distributions, nn

import rlcore
from rlcore.algorithms import acer, erwr, reps
from rlcore.nn.parameters import parameters_to_vector, vector_to_parameters
from rlcore.optim.kfac import KroneckerFactors
from rlcore.planning.resolve import resolve
from tests.probes import built, normal
from tests.training import tiny_spec

OBSERVATION, ADVANTAGE = normal(64, 1), normal(64, seed=1)


def policy_of(algorithm, kind):
    output, log_std = algorithm.networks(OBSERVATION)
    if kind == "discrete":
        return distributions.Categorical(logits=output)
    return distributions.Normal(output[:, 0], log_std[0].exp().clone())


def randomized(name, kind, **params):
    """An algorithm whose policy is far from even, and some of its actions."""
    algorithm = built(name, kind, **params)
    parameters = list(algorithm.networks.actor_parameters().parameters())
    vector_to_parameters(0.5 * normal(len(parameters_to_vector(parameters)), seed=2), parameters)
    torch.manual_seed(0)
    return algorithm, parameters, policy_of(algorithm, kind).sample()


def scores(log_probs, parameters):
    rows = [
        torch.autograd.grad(log_prob, parameters, retain_graph=True, materialize_grads=True)
        for log_prob in log_probs
    ]
    return torch.stack([parameters_to_vector(row) for row in rows]).double()


def explicit_fisher(policy, parameters):
    """The mean outer product of scores, over every action. Three nodes integrate a Gaussian's exactly."""
    if isinstance(policy, distributions.Categorical):
        outcomes = [
            (torch.full((len(OBSERVATION),), action), policy.probs[:, action].detach()) for action in (0, 1)
        ]
    else:
        nodes = [(-(3**0.5), 1 / 6), (0, 2 / 3), (3**0.5, 1 / 6)]
        outcomes = [
            ((policy.mean + node * policy.stddev).detach(), torch.tensor(share)) for node, share in nodes
        ]
    parts = [(scores(policy.log_prob(action), parameters), chance) for action, chance in outcomes]
    return sum((rows.T * chance) @ rows for rows, chance in parts) / len(OBSERVATION)


@pytest.mark.parametrize("kind", ["discrete", "box"])
def test_tnpg_steps_along_the_inverse_fisher_matrix_times_the_gradient(kind):
    algorithm, parameters, action = randomized(
        "tnpg", kind, normalize_advantage=False, cg_max_steps=100, cg_damping=0.01
    )
    policy, start = policy_of(algorithm, kind), parameters_to_vector(parameters)
    gradient = ADVANTAGE.double() @ scores(policy.log_prob(action), parameters) / len(OBSERVATION)
    direction = torch.linalg.solve(
        explicit_fisher(policy, parameters) + 0.01 * torch.eye(len(start)), gradient
    )
    algorithm._update_policy(OBSERVATION, action[:, None].float(), ADVANTAGE, target_kl=0.02)
    expected = direction * (2 * 0.02 / (gradient @ direction)).sqrt()
    torch.testing.assert_close(
        parameters_to_vector(parameters) - start, expected.float(), atol=1e-3, rtol=1e-2
    )


def test_trpo_keeps_within_the_divergence_that_tnpg_overshoots():
    moved = {}
    for name in ("tnpg", "trpo"):
        algorithm, _, action = randomized(name, "box", normalize_advantage=False, cg_damping=1e-3)
        old = policy_of(algorithm, "box")
        # It pays to narrow the policy, and a narrower one is further away than the quadratic model says.
        advantage = 1 - ((action - old.mean) / old.stddev).square().detach()
        logged = algorithm._update_policy(OBSERVATION, action[:, None], advantage, target_kl=0.3)
        moved[name] = distributions.kl_divergence(old, policy_of(algorithm, "box")).mean().item()
        assert logged["kl"] == pytest.approx(moved[name], rel=1e-3)
    assert 0.1 < moved["trpo"] <= 0.3 < moved["tnpg"]


@pytest.mark.parametrize("name", ["vpg", "a2c"])
def test_the_gradient_of_the_logits_is_the_advantage_times_the_score(name):
    algorithm, _, action = randomized(name, "discrete", normalize_advantage=False)
    batch, zero = (OBSERVATION, action[:, None].float(), ADVANTAGE), torch.zeros(())
    loss, _ = algorithm._policy_loss(*batch, zero) if name == "vpg" else algorithm._loss(*batch, *[zero] * 3)
    (gradient,) = torch.autograd.grad(loss, algorithm.networks.actor[-1].bias)
    score = nn.functional.one_hot(action) - policy_of(algorithm, "discrete").probs
    torch.testing.assert_close(-gradient, ADVANTAGE @ score / len(OBSERVATION))


@pytest.mark.parametrize(
    ("layer", "shape"),
    [(nn.Linear(3, 2), (3,)), (nn.Conv2d(2, 2, 2, stride=2), (2, 2, 2))],
    ids=["linear", "convolution"],
)
def test_kronecker_factors_invert_the_fisher_matrix_where_it_does_factor(layer, shape):
    # Every input meets every score, so the two are independent, and the factoring is exact.
    inputs, slopes = normal(12, *shape).repeat_interleave(5, dim=0), normal(5, 2, seed=1).repeat(12, 1)
    factors, parameters = KroneckerFactors(layer), list(layer.parameters())
    with factors.record_activations() as passes:
        log_likelihoods = (layer(inputs).flatten(1) * slopes).sum(dim=1)
    factors.update(passes, log_likelihoods.sum(), decay=0.9)
    factors.decompose()
    rows = scores(log_likelihoods, parameters)
    fisher = rows.T @ rows / len(rows) + 0.05 * torch.eye(rows.shape[1])
    gradients = [normal(*weight.shape, seed=2) for weight in parameters]
    expected = torch.linalg.solve(fisher, parameters_to_vector(gradients).double()).float()
    torch.testing.assert_close(
        parameters_to_vector(factors.solve(gradients, 0.05)), expected, atol=1e-4, rtol=1e-3
    )


@pytest.mark.parametrize("rate", [1e-3, 10])
def test_acktr_shortens_a_step_that_its_curvature_puts_beyond_target_kl(rate):
    algorithm, parameters, action = randomized("acktr", "discrete")
    factors, start = algorithm._actor_factors, [weight.detach().clone() for weight in parameters[1:]]
    with factors.record_activations() as passes:
        log_prob = policy_of(algorithm, "discrete").log_prob(action)
    factors.update(passes, log_prob.sum(), decay=0.9)
    size = algorithm._natural_step(-(log_prob * ADVANTAGE).mean(), factors, [], rate, target_kl=1e-3)
    moves = [weight.detach() - old for weight, old in zip(parameters[1:], start, strict=True)]
    step = parameters_to_vector(torch.column_stack(moves[index : index + 2]) for index in (0, 2))
    fisher = torch.block_diag(*(torch.kron(*factors._factors[index : index + 2][::-1]) for index in (0, 2)))
    divergence = (step @ fisher @ step + 0.01 * step @ step).item() / 2
    assert (size == rate and divergence < 1e-3) if rate < 1 else divergence == pytest.approx(1e-3, rel=1e-2)


@pytest.mark.parametrize("cut", [0.5, 2.0, 100.0])
def test_acers_correction_makes_up_exactly_for_its_cut(cut):
    policy, behaviour, values = torch.tensor([[0.7, 0.2, 0.1], [0.1, 0.3, 0.6], [1.0, -2.0, 4.0]])
    rows = [row.expand(3, 3) for row in (policy, behaviour, values)]
    by_action = acer.truncated_policy_gradient(*rows, torch.arange(3), values, torch.tensor(cut))
    torch.testing.assert_close(behaviour @ by_action, values - policy @ values)


@pytest.mark.parametrize("delta", [0.1, 100.0])
def test_acers_trust_region_solves_its_quadratic_programme(delta):
    direction, away = np.array([1.0, 2.0, -0.5]), np.array([0.5, 3.0, 1.0])
    solved = optimize.minimize(
        lambda point: np.square(point - direction).sum(),
        np.zeros(3),
        constraints={"type": "ineq", "fun": lambda point: delta - away @ point},
    )
    actual = acer.project_to_trust_region(
        torch.tensor(direction[None]), torch.tensor(away[None]), torch.tensor(delta)
    )
    np.testing.assert_allclose(actual[0], solved.x, atol=1e-4)


def test_acer_treats_each_row_of_a_batch_by_itself():
    policy, behaviour = normal(2, 2, 3).softmax(dim=2)
    batch = policy, behaviour, normal(2, 3, seed=1), torch.tensor([2, 0]), torch.tensor([1.0, -2.0])

    def step(rows):
        gradient = acer.truncated_policy_gradient(*(column[rows] for column in batch), torch.tensor(1.0))
        return acer.project_to_trust_region(gradient, gradient + behaviour[rows], torch.tensor(0.01))

    torch.testing.assert_close(step([0, 1]), torch.cat([step([0]), step([1])]))


def test_the_dual_of_reps_gives_the_weights_that_solve_its_primal():
    rng = np.random.default_rng(0)
    reward, change = rng.normal(size=20), rng.normal(size=(20, 3))
    primal = optimize.minimize(
        lambda weight: -np.mean(weight * reward),
        np.ones(20),
        bounds=[(1e-9, None)] * 20,
        constraints=[
            {"type": "eq", "fun": lambda weight: (weight - 1) @ change / 20},
            {"type": "ineq", "fun": lambda weight: 0.2 - np.mean(weight * np.log(weight) - weight + 1)},
        ],
        tol=1e-12,
    )
    assert np.ptp(primal.x) > 1
    np.testing.assert_allclose(reps.solve_dual(reward, change, 0.2)[0], primal.x, atol=2e-3)


def test_erwr_weighs_each_step_by_the_return_that_follows_it():
    # The returns are 2, 2 and -1, which are 0.71, 0.71 and -1.41 deviations from their mean.
    actual = erwr.return_weights([np.array([1.0, 2.0]), np.array([-1.0])], gamma=0.5, temperature=2)
    np.testing.assert_allclose(actual, [1, 1, np.exp(-(2**0.5 + 2**-0.5) / 2)], rtol=1e-6)


def test_erwr_caps_an_outlier_at_three_deviations():
    # One return of 27 and sixteen of 10: their mean is 11, and their deviation 4.
    weights = erwr.return_weights([np.array([27.0])] + [np.array([10.0])] * 16, gamma=1, temperature=1)
    np.testing.assert_allclose(weights, [1] + [np.exp(-0.25 - 3)] * 16, rtol=1e-6)


def test_erwr_adds_an_epsilon_to_the_deviation():
    weights = erwr.return_weights([np.array([1e-8]), np.array([-1e-8])], gamma=1, temperature=1)
    np.testing.assert_allclose(weights, [1, np.exp(-1)])


def test_acktr_refuses_more_inputs_than_its_curvature_can_hold():
    with pytest.raises(rlcore.SpecError, match="at most 8,192, and Wide-v0 has 65,536"):
        resolve(tiny_spec("acktr", "Wide-v0"))
