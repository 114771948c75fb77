"""Each policy gradient and imitation loss, on four steps with independently derived values."""

from math import exp, log, log1p, pi, sqrt

import pytest
import torch

from rlcore.algorithms.common.maml import TaskBatch
from tests.rlcore.algorithms.affine import (
    algorithm,
    assert_values,
    column,
    gradient,
    set_affine,
    set_constant,
    tensor,
    values,
)

# The actor's logits are (0, x log 3), so these actions have the probabilities 3/4, 3/4, 1/4 and 1/4.
OBSERVATION, ACTION = column(1, -1, 1, -1), column(1, 0, 0, 1)
ENTROPY = -(0.75 * log(0.75) + 0.25 * log(0.25))
# Each had 1/2, so the ratios are 1.5, 1.5, 0.5 and 0.5.
OLD_LOG_PROB = tensor([0.5] * 4).log()
# Their mean is 0, and their standard deviation is the root of 10.
ADVANTAGE = tensor([2, -1, 3, -4])
# The critic's value is x, so its errors are 1, -2, 0 and 1.
VALUE_TARGET, VALUE_LOSS = tensor([0, 1, 1, -2]), 6 / 4
POLICY_GRADIENT_LOSS = -((2 - 1) * log(0.75) + (3 - 4) * log(0.25)) / 4
# The first and the last are clipped.
CLIPPED_LOSS = -(1.2 * 2 + 1.5 * -1 + 0.5 * 3 + 0.8 * -4) / 4
COEFFICIENTS = {"ent_coef": tensor(0.1), "vf_coef": tensor(0.5)}
CLIP_RANGE = {"clip_range": tensor(0.2)}

normalizing = pytest.mark.parametrize(("normalize", "offset", "scale"), [(False, 0, 1), (True, 5, sqrt(10))])


def with_affine_networks(name, **params):
    built = algorithm(name, "discrete", **params)
    set_affine(built.networks.actor, [[0], [log(3)]], [0, 0])
    if hasattr(built.networks, "critic"):
        set_affine(built.networks.critic, [[1]], [0])
    return built


def ppo_values(scale):
    return {
        "total": CLIPPED_LOSS / scale + 0.5 * VALUE_LOSS - 0.1 * ENTROPY,
        "policy_loss": CLIPPED_LOSS / scale,
        "value_loss": VALUE_LOSS,
        "entropy": ENTROPY,
        "approx_kl": -log(1.5 * 0.5) / 2,
        "clip_fraction": 1,
    }


@normalizing
@pytest.mark.parametrize("name", ["ppo", "gail"])
def test_ppo(name, normalize, offset, scale):
    built = with_affine_networks(name, normalize_advantage=normalize)
    result = built._loss(
        OBSERVATION, ACTION, OLD_LOG_PROB, ADVANTAGE + offset, VALUE_TARGET, **CLIP_RANGE, **COEFFICIENTS
    )
    assert_values(result, **ppo_values(scale))
    # Only the two unclipped steps move the logits: by ratio * advantage * d log p. The entropy's cancels.
    slope = -(1.5 * -1 * -0.25 + 0.5 * 3 * -0.75) / 4 / scale
    assert gradient(result, built.networks.actor[-1].bias) == pytest.approx([-slope, slope], abs=1e-6)


@pytest.mark.parametrize(
    ("clip_range_vf", "errors"),
    [(0.5, [-1.5, 0.5, -2.5, 3.5]), (4, [1, -2, 0, 1])],
    ids=["clipped", "within"],
)
def test_ppo_keeps_the_value_near_the_rollouts(clip_range_vf, errors):
    # The rollout's values were -2, 2, -2 and 2, and each has since moved by 3.
    _, metrics = with_affine_networks("ppo")._loss(
        *(OBSERVATION, ACTION, OLD_LOG_PROB, ADVANTAGE, VALUE_TARGET),
        clip_range_vf=tensor(clip_range_vf),
        **CLIP_RANGE,
        **COEFFICIENTS,
    )
    assert metrics["value_loss"].item() == pytest.approx(sum(error**2 for error in errors) / 4)


# For networks whose outputs are constant: logits of (0, log 3), and a value of 1.
CONSTANT_ACTION, CONSTANT_TARGET = column(1, 1, 0, 0), tensor([0, 3, 1, 0])


@normalizing
@pytest.mark.parametrize("name", ["recurrent-ppo", "rl2"])
def test_ppo_over_sequences(name, normalize, offset, scale):
    built = algorithm(name, "discrete", normalize_advantage=normalize)
    set_constant(built.networks.actor.head, 0, log(3))
    set_constant(built.networks.critic.head, 1)
    rollout = [
        rows.unflatten(0, (2, 2))
        for rows in (CONSTANT_ACTION, OLD_LOG_PROB, ADVANTAGE + offset, CONSTANT_TARGET)
    ]
    inputs = (
        [torch.ones(2, 2, 5)]
        if name == "rl2"
        else [torch.ones(2, 2, 1), torch.zeros(2, 2), torch.zeros(2, 16)]
    )
    assert_values(built._loss(*inputs, *rollout, **CLIP_RANGE, **COEFFICIENTS), **ppo_values(scale))


@normalizing
def test_task_embeddings_add_the_inference_loss_and_the_embeddings_entropy(normalize, offset, scale):
    built = algorithm("te-ppo", "discrete", normalize_advantage=normalize, latent_size=2, inference_window=1)
    networks = built.networks
    set_constant(networks.skills.layers, 0, log(3))
    set_constant(networks.critic, 1)
    # A unit Gaussian at (1, 0): softplus(x + 4) - 4 is then 0.
    set_constant(networks.inference, 1, 0, *[log(exp(4) - 1) - 4] * 2)
    networks.skills.means.data = tensor([[1, 0], [2, 2]])
    networks.skills.log_stds.data = tensor([[-1, -2], [log(0.5), 0]])
    observation, noise = (
        tensor([[0, 1, 0], [0, 1, 0], [0, 1, 0], [0, 0, 1]]),
        tensor([[0, 0]] * 3 + [[2, -1]]),
    )
    result = built._loss(
        *(
            observation,
            noise,
            torch.zeros(4, 3),
            CONSTANT_ACTION,
            OLD_LOG_PROB,
            ADVANTAGE + offset,
            CONSTANT_TARGET,
        ),
        embedding_ent_coef=tensor(0.3),
        **CLIP_RANGE,
        **COEFFICIENTS,
    )
    # Three latents are at that mean, and the last is (3, 1).
    inference_loss = log(2 * pi) + (2**2 + 1**2) / 2 / 4
    embedding_entropy = (3 * -3 + log(0.5)) / 4
    expected = ppo_values(scale) | {"inference_loss": inference_loss}
    expected["total"] += inference_loss - 0.3 * embedding_entropy
    assert_values(result, **expected)
    assert gradient(result, networks.skills.means) == [0] * 4


def test_the_inference_network_gives_all_its_means_and_then_all_its_deviations():
    networks = algorithm("te-ppo", "discrete", latent_size=3, inference_window=1).networks
    set_constant(networks.inference, 1, 2, 3, *[log(exp(4) - 1) - 4] * 3)
    networks.skills.means.data[0] = tensor([1, 2, 5])
    log_prob = networks.inference_log_prob(tensor([[0, 1, 0]]), torch.zeros(1, 3), torch.zeros(1, 3))
    assert log_prob.item() == pytest.approx(-1.5 * log(2 * pi) - 2)


@normalizing
def test_a2c(normalize, offset, scale):
    built = with_affine_networks("a2c", normalize_advantage=normalize)
    assert_values(
        built._loss(OBSERVATION, ACTION, ADVANTAGE + offset, VALUE_TARGET, **COEFFICIENTS),
        total=POLICY_GRADIENT_LOSS / scale + 0.5 * VALUE_LOSS - 0.1 * ENTROPY,
        policy_loss=POLICY_GRADIENT_LOSS / scale,
        value_loss=VALUE_LOSS,
        entropy=ENTROPY,
    )


@normalizing
@pytest.mark.parametrize("name", ["vpg", "acktr"])
def test_a_policy_gradient_with_an_entropy_bonus(name, normalize, offset, scale):
    built = with_affine_networks(name, normalize_advantage=normalize)
    if name == "vpg":
        result = built._policy_loss(OBSERVATION, ACTION, ADVANTAGE + offset, tensor(0.1))
    else:
        result = built._actor_loss(
            *built.networks.log_prob_and_entropy(OBSERVATION, ACTION), ADVANTAGE + offset, 0.1
        )
    policy_loss = POLICY_GRADIENT_LOSS / scale
    assert_values(result, total=policy_loss - 0.1 * ENTROPY, policy_loss=policy_loss, entropy=ENTROPY)


@pytest.mark.parametrize("name", ["vpg", "trpo"])
def test_a_critic_of_its_own_has_the_mean_squared_error(name):
    assert_values(
        with_affine_networks(name)._value_loss(OBSERVATION, VALUE_TARGET),
        total=VALUE_LOSS,
        value_loss=VALUE_LOSS,
    )


def test_acktrs_critic_is_a_unit_gaussian():
    result = with_affine_networks("acktr")._critic_loss(OBSERVATION[:, 0], VALUE_TARGET)
    assert_values(result, total=VALUE_LOSS / 2, value_loss=VALUE_LOSS)


@normalizing
def test_trpo_reports_the_surrogate_and_the_kl_of_the_policy_that_it_steps_to(normalize, offset, scale):
    built = with_affine_networks("trpo", normalize_advantage=normalize)
    metrics = built._update_policy(OBSERVATION, ACTION, ADVANTAGE + offset, target_kl=0.05)
    high, low = built.networks.actor(column(1, -1)).softmax(dim=1)[:, 1].tolist()
    surrogate = (2 * high / 0.75 - (1 - low) / 0.75 + 3 * (1 - high) / 0.25 - 4 * low / 0.25) / 4 / scale
    kl = (
        sum(
            old * log(old / new)
            for old, new in [(0.75, high), (0.25, 1 - high), (0.25, low), (0.75, 1 - low)]
        )
        / 2
    )
    assert [metrics[name] for name in ("policy_loss", "kl", "entropy")] == pytest.approx(
        [-surrogate, kl, ENTROPY], rel=1e-4
    )
    assert surrogate > 0
    assert 0.02 < kl <= 0.05


@pytest.mark.parametrize("name", ["reps", "erwr"])
def test_weighted_maximum_likelihood(name):
    loss = -((2 + 1) * log(0.75) + (0.5 + 0.25) * log(0.25)) / 4
    result = with_affine_networks(name)._loss(OBSERVATION, ACTION, tensor([2, 1, 0.5, 0.25]))
    assert_values(result, total=loss, policy_loss=loss, entropy=ENTROPY)


def test_behaviour_cloning():
    loss = -(log(0.75) + log(0.25)) / 2
    assert_values(
        with_affine_networks("bc")._loss(OBSERVATION, ACTION), total=loss, policy_loss=loss, entropy=ENTROPY
    )


def test_gails_discriminator():
    built = algorithm("gail", "box")
    set_affine(built.networks.discriminator, [[2, -1]], [0])
    # The policy's logits are -1, 0.5 and -3, and the expert's 3, 0.5 and 1.
    policy, expert = tensor([[1, 3], [1, 1.5], [1, 5]]), tensor([[2, 1], [1, 1.5], [3, 5]])
    loss = sum(log1p(exp(logit)) for logit in (-1, 0.5, -3, -3, -0.5, -1)) / 3
    assert_values(
        built._discriminator_loss(policy, expert, column(0.5, 0.5, 0.5), tensor(0.1)),
        total=loss + 0.1 * (2**2 + 1**2),
        discriminator_loss=loss,
        discriminator_accuracy=5 / 6,
    )


def test_an_undecided_discriminator_is_right_about_neither():
    built = algorithm("gail", "box")
    set_constant(built.networks.discriminator, 0)
    result = built._discriminator_loss(torch.ones(1, 2), torch.ones(1, 2), column(0.5), tensor(0.1))
    assert_values(result, total=2 * log(2), discriminator_loss=2 * log(2), discriminator_accuracy=0)


@pytest.mark.parametrize("delta", [100, 0.5])
def test_acer(delta):
    built = algorithm("acer", "discrete")
    set_constant(built._actor, 0, log(3))
    set_constant(built._average_actor, 0, 0)
    set_constant(built._critic, 2, 6)
    # Twice the same step. Its ratios are 0.5 and 1.5, and its state value is 5.
    result = built._loss(
        column(1, 1), tensor([1, 1]), tensor([[0.5, 0.5]] * 2), tensor([2, 2]), tensor([1.2, delta, 0.5, 0.1])
    )
    # The taken action has its truncated weight, and the correction for that.
    ascent = [
        -0.1 * (log(0.25) + 1),
        1.2 * (2 - 5) / 0.75 + (1 - 1.2 / 1.5) * (6 - 5) - 0.1 * (log(0.75) + 1),
    ]
    kl_gradient = [-0.5 / 0.25, -0.5 / 0.75]
    excess = max(kl_gradient[0] * ascent[0] + kl_gradient[1] * ascent[1] - delta, 0) / (4 + 4 / 9)
    assert (excess > 0) == (delta < 1)
    first, second = (step - excess * slope for step, slope in zip(ascent, kl_gradient, strict=True))
    expected = {
        "total": 0.5 * 16 - (0.25 * first + 0.75 * second),
        "value_loss": 16,
        "q_value": 4,
        "entropy": ENTROPY,
    }
    assert values(result) == pytest.approx(expected, abs=1e-4)
    slope = 0.25 * 0.75 * (second - first)
    assert gradient(result, built._actor[-1].bias) == pytest.approx([slope, -slope], abs=1e-4)


def maml_batch():
    """Two tasks. The first has three steps, and the second one step and padding."""
    rows = [torch.stack([steps[:3], steps[[3, 0, 0]]]) for steps in (OBSERVATION, ACTION, ADVANTAGE)]
    return TaskBatch(*rows, tensor([[1 / 3] * 3, [1, 0, 0]]), OLD_LOG_PROB[:3].expand(2, 3))


def test_mamls_clipped_outer_loss_weights_tasks_equally():
    built = with_affine_networks("maml-ppo")
    built._batches = [maml_batch()]
    loss = -((1.2 * 2 + 1.5 * -1 + 0.5 * 3) / 3 + 0.8 * -4) / 2
    assert_values(built._outer_loss(tensor(0.2)), total=loss, policy_loss=loss)


def test_so_do_its_surrogate_and_kl():
    uniform = (torch.zeros(2, 3, 2), torch.zeros(2, 0))
    surrogate, kl = with_affine_networks("maml-trpo")._surrogate_and_kl([maml_batch()], uniform)
    assert surrogate.item() == pytest.approx(((0.5 * 2 + 0.5 * -1 - 0.5 * 3) / 3 - 0.5 * -4) / 2)
    assert kl.item() == pytest.approx(0.5 * log(0.5 / 0.75) + 0.5 * log(0.5 / 0.25))
