"""What sets each policy gradient method apart, against the same thing worked out another way."""

import numpy as np
import pytest
import torch
from scipy import optimize
from torch import distributions, nn

import rlcore
from rlcore.algorithms import acer, erwr, reps
from rlcore.data.returns import retrace
from rlcore.optim.kfac import KroneckerFactors
from rlcore.optim.natural_gradient import natural_step
from rlcore.planning.resolve import resolve
from tests.probes import built, normal
from tests.training import tiny_spec

SEEN, ADVANTAGE = normal(64, 1), normal(64, seed=1)


def policy_of(algorithm, kind):
    output, log_std = algorithm.networks(SEEN)
    if kind == "discrete":
        return distributions.Categorical(logits=output)
    return distributions.Normal(output[:, 0], log_std[0].exp().clone())


def shaken(name, kind, **params):
    """An algorithm whose policy is far from even, and some of its actions."""
    algorithm = built(name, kind, **params)
    parameters = list(algorithm.networks.actor_parameters())
    parameters.vector_to_parameters(
        0.5 * normal(len(parameters.parameters_to_vector(parameters)), seed=2), parameters
    )
    torch.manual_seed(0)
    return algorithm, parameters, policy_of(algorithm, kind).sample()


def scores(log_probs, parameters):
    rows = [
        torch.autograd.grad(own, parameters, retain_graph=True, materialize_grads=True) for own in log_probs
    ]
    return torch.stack([parameters.parameters_to_vector(row) for row in rows]).double()


def explicit_fisher(policy, parameters):
    """The mean outer product of scores, over every action. Three nodes integrate a Gaussian's exactly."""
    if isinstance(policy, distributions.Categorical):
        outcomes = [(torch.full((len(SEEN),), action), policy.probs[:, action].detach()) for action in (0, 1)]
    else:
        nodes = [(-(3**0.5), 1 / 6), (0, 2 / 3), (3**0.5, 1 / 6)]
        outcomes = [
            ((policy.mean + node * policy.stddev).detach(), torch.tensor(share)) for node, share in nodes
        ]
    parts = [(scores(policy.log_prob(action), parameters), chance) for action, chance in outcomes]
    return sum((rows.T * chance) @ rows for rows, chance in parts) / len(SEEN)


@pytest.mark.parametrize("size", [1e-40, 5e-23, 1, 1e25])
def test_a_natural_step_is_as_long_as_its_bound_however_small_or_large_the_gradient(size):
    fisher = torch.tensor([0.04, 0.01])
    step = natural_step(torch.tensor([size, size / 2]), fisher.mul, target_kl=0.01, steps=10)
    assert step.tolist() == pytest.approx([0.5, 1], rel=1e-3)


@pytest.mark.parametrize(("gradient", "curvature"), [(0.0, 1.0), (1.0, -1e-9)])
def test_there_is_no_natural_step_without_a_gradient_or_a_curvature(gradient, curvature):
    assert natural_step(torch.tensor([gradient]), torch.tensor([curvature]).mul, 0.01, 10).tolist() == [0]


@pytest.mark.parametrize("kind", ["discrete", "box"])
def test_tnpg_steps_along_the_inverse_fisher_matrix_times_the_gradient(kind):
    algorithm, parameters, action = shaken("tnpg", kind, cg_max_steps=100, cg_damping=0.01)
    policy, start = policy_of(algorithm, kind), parameters.parameters_to_vector(parameters)
    gradient = ADVANTAGE.double() @ scores(policy.log_prob(action), parameters) / len(SEEN)
    direction = torch.linalg.solve(
        explicit_fisher(policy, parameters) + 0.01 * torch.eye(len(start)), gradient
    )
    algorithm._improve(SEEN, action[:, None].float(), ADVANTAGE, target_kl=0.02)
    wanted = direction * (2 * 0.02 / (gradient @ direction)).sqrt()
    torch.testing.assert_close(
        parameters.parameters_to_vector(parameters) - start, wanted.float(), atol=1e-3, rtol=1e-2
    )


def test_trpo_keeps_within_the_divergence_that_tnpg_overshoots():
    moved = {}
    for name in ("tnpg", "trpo"):
        algorithm, _, action = shaken(name, "box", cg_damping=1e-3)
        old = policy_of(algorithm, "box")
        # It pays to narrow the policy, and a narrower one is further away than the quadratic model says.
        advantage = 1 - ((action - old.mean) / old.stddev).square().detach()
        logged = algorithm._improve(SEEN, action[:, None], advantage, target_kl=0.3)
        moved[name] = distributions.kl_divergence(old, policy_of(algorithm, "box")).mean().item()
        assert logged["kl"] == pytest.approx(moved[name], rel=1e-3)
    assert 0.1 < moved["trpo"] <= 0.3 < moved["tnpg"]


@pytest.mark.parametrize("name", ["vpg", "a2c"])
def test_the_gradient_of_the_logits_is_the_advantage_times_the_surprise(name):
    algorithm, _, action = shaken(name, "discrete", normalize_advantage=False)
    batch, zero = (SEEN, action[:, None].float(), ADVANTAGE), torch.zeros(())
    loss, _ = algorithm._policy_loss(*batch, zero) if name == "vpg" else algorithm._loss(*batch, *[zero] * 3)
    (gradient,) = torch.autograd.grad(loss, algorithm.networks.actor[-1].bias)
    surprise = nn.functional.one_hot(action) - policy_of(algorithm, "discrete").probs
    torch.testing.assert_close(-gradient, ADVANTAGE @ surprise / len(SEEN))


@pytest.mark.parametrize(
    ("layer", "shape"),
    [(nn.Linear(3, 2), (3,)), (nn.Conv2d(2, 2, 2, stride=2), (2, 2, 2))],
    ids=["linear", "convolution"],
)
def test_kronecker_factors_invert_the_fisher_matrix_where_it_does_factor(layer, shape):
    # Every input meets every score, so the two are independent, and the factoring is exact.
    inputs, slopes = normal(12, *shape).repeat_interleave(5, dim=0), normal(5, 2, seed=1).repeat(12, 1)
    factors, parameters = KroneckerFactors(layer), list(layer.parameters())
    with factors.recording() as passes:
        log_likelihoods = (layer(inputs).flatten(1) * slopes).sum(dim=1)
    factors.update(passes, log_likelihoods.sum(), decay=0.9)
    factors.decompose()
    rows = scores(log_likelihoods, parameters)
    fisher = rows.T @ rows / len(rows) + 0.05 * torch.eye(rows.shape[1])
    gradients = [normal(*own.shape, seed=2) for own in parameters]
    wanted = torch.linalg.solve(fisher, parameters.parameters_to_vector(gradients).double()).float()
    torch.testing.assert_close(
        parameters.parameters_to_vector(factors.solve(gradients, 0.05)), wanted, atol=1e-4, rtol=1e-3
    )


@pytest.mark.parametrize("rate", [1e-3, 10])
def test_acktr_shortens_a_step_that_its_curvature_puts_beyond_target_kl(rate):
    algorithm, parameters, action = shaken("acktr", "discrete")
    factors, start = algorithm._actor_factors, [own.detach().clone() for own in parameters[1:]]
    with factors.recording() as passes:
        log_prob = policy_of(algorithm, "discrete").log_prob(action)
    factors.update(passes, log_prob.sum(), decay=0.9)
    size = algorithm._descend(-(log_prob * ADVANTAGE).mean(), factors, [], rate, target_kl=1e-3)
    moves = [own.detach() - old for own, old in zip(parameters[1:], start, strict=True)]
    step = parameters.parameters_to_vector(torch.column_stack(moves[index : index + 2]) for index in (0, 2))
    fisher = torch.block_diag(*(torch.kron(*factors._factors[index : index + 2][::-1]) for index in (0, 2)))
    divergence = (step @ fisher @ step + 0.01 * step @ step).item() / 2
    assert (size == rate and divergence < 1e-3) if rate < 1 else divergence == pytest.approx(1e-3, rel=1e-2)


def test_retrace_equals_the_recursion_in_acers_algorithm_2():
    reward, action_value, next_value, ratio = np.random.default_rng(0).uniform(0, 2, (4, 9, 1))
    terminated, truncated = np.arange(9)[:, None] == 3, np.arange(9)[:, None] == 6
    wanted = np.zeros((9, 1))
    for time in reversed(range(9)):
        following = next_value[time] * ~terminated[time]
        if time not in (3, 6, 8):
            following = following + min(ratio[time + 1, 0], 1) * (wanted[time + 1] - action_value[time + 1])
        wanted[time] = reward[time] + 0.9 * following
    error = reward + 0.9 * next_value * ~terminated - action_value
    np.testing.assert_allclose(retrace(error, action_value, ratio, terminated | truncated, 0.9), wanted)


@pytest.mark.parametrize("cut", [0.5, 2.0, 100.0])
def test_acers_correction_makes_up_exactly_for_its_cut(cut):
    policy, behaviour, values = torch.tensor([[0.7, 0.2, 0.1], [0.1, 0.3, 0.6], [1.0, -2.0, 4.0]])
    rows = [own.expand(3, 3) for own in (policy, behaviour, values)]
    by_action = acer.policy_direction(*rows, torch.arange(3), values, torch.tensor(cut))
    torch.testing.assert_close(behaviour @ by_action, values - policy @ values)


@pytest.mark.parametrize("delta", [0.1, 100.0])
def test_acers_trust_region_solves_its_quadratic_programme(delta):
    direction, away = np.array([1.0, 2.0, -0.5]), np.array([0.5, 3.0, 1.0])
    solved = optimize.minimize(
        lambda own: np.square(own - direction).sum(),
        np.zeros(3),
        constraints={"type": "ineq", "fun": lambda own: delta - away @ own},
    )
    found = acer.within_trust_region(
        torch.tensor(direction[None]), torch.tensor(away[None]), torch.tensor(delta)
    )
    np.testing.assert_allclose(found[0], solved.x, atol=1e-4)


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
    found = erwr.return_weights([np.array([1.0, 2.0]), np.array([-1.0])], gamma=0.5, temperature=2)
    np.testing.assert_allclose(found, [1, 1, np.exp(-(2**0.5 + 2**-0.5) / 2)], rtol=1e-6)


def test_acktr_refuses_more_inputs_than_its_curvature_can_hold():
    with pytest.raises(rlcore.SpecError, match="at most 8,192, and Wide-v0 has 65,536"):
        resolve(tiny_spec("acktr", "Wide-v0"))
