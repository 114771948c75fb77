"""Each value-based and actor-critic loss, on two or three transitions with independently derived values."""

from math import exp, log, pi, sqrt, tanh

import pytest
import torch
from pytest import approx  # noqa: PT013

from rlcore.algorithms.pearl import kl_from_standard_normal
from tests.rlcore.algorithms.affine import (
    algorithm,
    assert_values,
    column,
    gradient,
    set_affine,
    set_constant,
    set_members,
    tensor,
)

# The last transition is terminal.
DISCRETE = column(1, 2, 4), column(0, 1, 1), tensor([1, 0, 2.5]), column(2, -1, 5), tensor([0.5, 0.5, 0])
WEIGHT = tensor([1, 0.5, 0.25])


def q_networks(name, online, target, **params):
    built = algorithm(name, "discrete", **params)
    set_affine(built._online, *online)
    set_affine(built._target, *target)
    return built


# Q(x) is (x, 2 - x), so the taken actions have 1, 0 and -2. The target network's is (1 - x, 2x).
ONLINE, TARGET = ([[1], [-1]], [0, 2]), ([[-1], [2]], [1, 0])


@pytest.mark.parametrize(
    ("double_q", "td_errors", "huber"),
    [
        # The target network's next values are (-1, 4) and (2, -2).
        (False, [1 - 3, 0 - 1, -2 - 2.5], [1.5, 0.5, 4]),
        # The online network picks the first, then the second.
        (True, [1 - 0.5, 0 - -1, -2 - 2.5], [0.125, 0.5, 4]),
    ],
)
def test_dqn(double_q, td_errors, huber):
    built = q_networks("dqn", ONLINE, TARGET, double_q=double_q)
    loss = (huber[0] + 0.5 * huber[1] + 0.25 * huber[2]) / 3
    assert_values(built._loss(*DISCRETE, WEIGHT), total=loss, loss=loss, q_value=-1 / 3, priority=td_errors)


def test_nfq():
    loss = (2**2 + 0.5 * 1**2 + 0.25 * 4.5**2) / 3
    result = q_networks("nfq", ONLINE, TARGET)._loss(*DISCRETE, WEIGHT)
    assert_values(result, total=loss, loss=loss, q_value=-1 / 3, priority=[-2, -1, -4.5])


# Two transitions for the distributional losses, whose networks ignore the observation.
PAIR = column(1, 1), column(0, 1), tensor([0.5, 1]), column(1, 1), tensor([0.5, 0])


@pytest.mark.parametrize(
    ("double_q", "target"),
    [
        # The atoms 0, 1 and 2 move to 0.5, 1 and 1.5.
        (False, [0.1 / 2, 0.1 / 2 + 0.2 + 0.7 / 2, 0.7 / 2]),
        (True, [0.6 / 2, 0.6 / 2 + 0.3 + 0.1 / 2, 0.1 / 2]),
    ],
)
def test_c51(double_q, target):
    built = algorithm("c51", "discrete", n_atoms=3, v_min=0, v_max=2, double_q=double_q)
    online = [0.2, 0.3, 0.5], [0.5, 0.25, 0.25]
    set_constant(built._online.layers.layers, *map(log, online[0] + online[1]))
    set_constant(built._target.layers.layers, *map(log, [0.6, 0.3, 0.1, 0.1, 0.2, 0.7]))
    first = -sum(mass * log(probability) for mass, probability in zip(target, online[0], strict=True))
    # The terminal transition's return is the middle atom.
    loss = (first + 0.5 * -log(0.25)) / 2
    assert_values(
        built._loss(*PAIR, torch.zeros(3, 0), WEIGHT[:2]),
        total=loss,
        loss=loss,
        q_value=(1.3 + 0.75) / 2,
        priority=[first + sum(mass * log(mass) for mass in target), -log(0.25)],
    )


@pytest.mark.parametrize(
    ("double_q", "first"),
    [
        # The targets are 2.5 and 4.5, all above the quantiles 1 and 2.
        (False, (0.25 * (1 + 3) + 0.75 * (0.125 + 2)) / 2),
        # The targets are 0.5 and 1.5.
        (True, (0.75 * 0.125 + 0.25 * 0.125 + 0.25 * (1 + 0.125)) / 2),
    ],
)
def test_qr_dqn(double_q, first):
    built = algorithm("qr-dqn", "discrete", n_quantiles=2, double_q=double_q)
    set_constant(built._online.layers, 1, 2, -1, 3)
    set_constant(built._target.layers, 0, 2, 4, 8)
    # The target of 1 is 2 above the first quantile, and 2 below the second.
    second = 0.25 * 1.5 + 0.25 * 1.5
    loss = (first + 0.5 * second) / 2
    assert_values(
        built._loss(*PAIR, WEIGHT[:2]), total=loss, loss=loss, q_value=5 / 4, priority=[first, second]
    )


@pytest.mark.parametrize(("double_q", "first"), [(False, (0.1 + 0.6) * 2), (True, (0.9 + 0.4) * 0.125)])
def test_iqn(double_q, first):
    built = algorithm("iqn", "discrete", n_quantiles=2, double_q=double_q)
    set_constant(built._online.head, 1, -2)
    set_constant(built._target.head, 0, 6)
    # The first target is 3.5, or 0.5 by double Q-learning. The second is 3 above its quantiles.
    second = (0.2 + 0.3) * 2.5
    loss = (first + 0.5 * second) / 2
    result = built._loss(*PAIR, tensor([[0.1, 0.6], [0.2, 0.3]]), torch.full((2, 2), 0.5), WEIGHT[:2])
    assert_values(result, total=loss, loss=loss, q_value=-0.5, priority=[first, second])


ENTROPY = -(0.75 * log(0.75) + 0.25 * log(0.25))


def discrete_sac(ent_coef):
    """Its policy is (1/4, 3/4), and its temperature 0.5 if that is learned."""
    built = algorithm("discrete-sac", "discrete", ent_coef=ent_coef)
    set_constant(built._actor.layers, 0, log(3))
    built._actor.log_temperature.data.fill_(log(0.5))
    set_members(built._critics, ([[0], [0]], [1, 4]), ([[0], [0]], [3, 0]))
    set_members(built._target_critics, ([[0], [0]], [2, 8]), ([[0], [0]], [6, 4]))
    return built


temperatures = pytest.mark.parametrize(("ent_coef", "alpha"), [("auto", 0.5), (0.2, 0.2)])


@temperatures
def test_discrete_sacs_critics(ent_coef, alpha):
    target = 0.5 + 0.5 * (0.25 * 2 + 0.75 * 4 + alpha * ENTROPY)
    loss = (((1 - target) ** 2 + (3 - target) ** 2) / 2 + 0.5 * (3**2 + 1**2) / 2) / 2
    result = discrete_sac(ent_coef)._critic_loss(*PAIR, tensor(0.2), WEIGHT[:2])
    assert_values(result, total=loss, critic_loss=loss, q_value=2, priority=[1, 2])


@temperatures
def test_discrete_sacs_actor_and_temperature(ent_coef, alpha):
    built = discrete_sac(ent_coef)
    result = built._actor_loss(PAIR[0], tensor(0.2), tensor(0.3))
    loss, surplus = -(0.25 * 1 + 0.75 * 0 + alpha * ENTROPY), (ENTROPY - 0.3) * (ent_coef == "auto")
    assert_values(
        result, total=loss + log(0.5) * surplus, actor_loss=loss, entropy=ENTROPY, temperature=alpha
    )
    assert gradient(result, built._actor.log_temperature) == approx([surplus])
    assert gradient(result, built._critics.biases[-1]) == [0] * 4
    slope = 0.25 * 0.75 * (1 + alpha * log(3))
    assert gradient(result, built._actor.layers[-1].bias) == approx([-slope, slope])


# Continuous actions. The critics are Q1 = x + 2a and Q2 = 3 - x - a, which give (2, 1.5) and (0, 2) here.
CONTINUOUS = column(1, 2), column(0.5, -1), tensor([1, -2]), column(2, -2), tensor([0.5, 0.9])
CRITICS, TARGET_CRITICS = (([[1, 2]], [0]), ([[-1, -1]], [3])), (([[1, 1]], [0]), ([[-1, 2]], [0]))


def mean_squared_errors(first, second):
    """Of both critics on each transition, given its target."""
    return ((2 - first) ** 2 + (1.5 - first) ** 2) / 2, ((0 - second) ** 2 + (2 - second) ** 2) / 2


def critic_values(first, second, weight=0.5, scale=1):
    errors = mean_squared_errors(first, second)
    loss = scale * (errors[0] + weight * errors[1]) / 2
    priority = [(abs(2 - first) + abs(1.5 - first)) / 2, (abs(0 - second) + abs(2 - second)) / 2]
    return {"total": loss, "critic_loss": loss, "q_value": 5.5 / 4, "priority": priority}


def td3(name):
    """Its action is 0.6 everywhere, and its target actor's is 0.8 at x = 2 and -0.8 at x = -2."""
    built = algorithm(name, "box")
    set_affine(built._actor, [[0]], [log(2)])
    set_affine(built._targets["actor"], [[log(3) / 2]], [0])
    set_members(built._critics, *CRITICS)
    set_members(built._targets["critics"], *TARGET_CRITICS)
    return built


@pytest.mark.parametrize(("noise", "first", "second"), [((0.5, 0.3), 0, -2.5), ((-0.3, -0.5), -1, -3)])
def test_td3s_critics_take_the_smaller_target_at_a_smoothed_and_clipped_action(noise, first, second):
    targets = 1 + 0.5 * first, -2 + 0.9 * second
    assert_values(td3("td3")._critic_loss(*CONTINUOUS, column(*noise), WEIGHT[:2]), **critic_values(*targets))
    assert_values(
        td3("td3+bc")._critic_loss(*CONTINUOUS, column(*noise)), **critic_values(*targets, weight=1)
    )


def test_td3s_actor_maximizes_the_first_critic():
    assert_values(td3("td3")._actor_loss(CONTINUOUS[0]), total=-2.7, actor_loss=-2.7)


def test_td3_bcs_scale_has_no_gradient():
    built = td3("td3+bc")
    # Both values are positive, so with a gradient through it, the scale would cancel the value's.
    result = built._actor_loss(CONTINUOUS[0], column(0.6, 0.6), tensor(2.5))
    assert gradient(result, built._actor[-2].bias) == approx([(1 - 0.6**2) * -2.5 * 2 / 2.7], abs=1e-6)


def test_td3_bcs_scale_is_kept_above_zero():
    built = td3("td3+bc")
    set_members(built._critics, ([[0, 0]], [1e-8]), ([[0, 0]], [0]))
    assert built._actor_loss(CONTINUOUS[0], column(0.6, 0.6), tensor(2.5))[0].item() == approx(-2.5 / 2)


def test_td3_bcs_actor_also_clones():
    built = td3("td3+bc")
    # The first critic gives 2.2 and -3.8.
    result = built._actor_loss(column(1, -5), CONTINUOUS[1], tensor(2.5))
    cloning_loss = (0.1**2 + 1.6**2) / 2
    loss = cloning_loss - 2.5 * -0.8 / 3
    assert_values(result, total=loss, actor_loss=loss, cloning_loss=cloning_loss)
    assert gradient(result, built._actor[-2].bias) == approx(
        [(1 - 0.6**2) * (0.1 + 1.6 - 2.5 * 2 / 3)], abs=1e-6
    )


NOISE = column(0.5, -1)


def sample(x, noise):
    """The soft actor's action and log density. Its Gaussian has the mean x / 4 + 0.1 and deviation 0.5."""
    action = tanh(x / 4 + 0.1 + 0.5 * noise)
    return action, -(noise**2) / 2 - log(0.5 * sqrt(2 * pi)) - log(1 - action**2)


def soft(name, ent_coef, **params):
    built = algorithm(name, "box", ent_coef=ent_coef, **params)
    set_affine(built._actor.layers, [[0.25], [0]], [0.1, log(0.5)])
    built._actor.log_temperature.data.fill_(log(0.5))
    for critics, members in ((built._critics, CRITICS), (built._target_critics, TARGET_CRITICS)):
        if name in ("sac", "cql"):
            set_affine(critics.first, *members[0])
            set_affine(critics.second, *members[1])
        elif name == "redq":
            set_members(critics, *members)
    return built


def soft_targets(alpha):
    (first, first_log_prob), (second, second_log_prob) = sample(2, 0.5), sample(-2, -1)
    # The second target critic is the smaller at x = 2, and the first at x = -2.
    return 1 + 0.5 * (-2 + 2 * first - alpha * first_log_prob), -2 + 0.9 * (
        -2 + second - alpha * second_log_prob
    )


@temperatures
def test_sacs_critics(ent_coef, alpha):
    result = soft("sac", ent_coef)._critic_loss(*CONTINUOUS, NOISE, tensor(0.2), WEIGHT[:2])
    assert_values(result, **critic_values(*soft_targets(alpha)) | {"q_value": 1})


def test_sacs_priority_is_the_size_of_its_errors_whatever_their_sign():
    terminal = *CONTINUOUS[:2], tensor([5, -1]), CONTINUOUS[3], tensor([0, 0])
    result = soft("sac", "auto")._critic_loss(*terminal, NOISE, tensor(0.2))
    assert result[1]["priority"].tolist() == [(3 + 3.5) / 2, (1 + 3) / 2]


@temperatures
def test_redqs_critics(ent_coef, alpha):
    result = soft("redq", ent_coef, n_critics=2)._critic_loss(
        *CONTINUOUS, NOISE, tensor(0.2), tensor([1, 0]), WEIGHT[:2]
    )
    assert_values(result, **critic_values(*soft_targets(alpha)))


def tqc(ent_coef):
    built = soft("tqc", ent_coef, n_quantiles=2, top_quantiles_to_drop_per_net=1)
    set_members(built._critics, ([[0, 0]] * 2, [-9, -7]), ([[0, 1]] * 2, [10, 14]))
    set_members(built._target_critics, ([[0, 0]] * 2, [1, 3]), ([[0, 0]] * 2, [8, 5]))
    return built


@temperatures
def test_tqcs_critics(ent_coef, alpha):
    losses = []
    for action, reward, x, discount, noise in [(0.5, 1, 2, 0.5, 0.5), (-1, -2, -2, 0.9, -1)]:
        # Both kept quantiles are the first critic's. Every error is beyond 1, so their mean of 2 is enough.
        target = reward + discount * (2 - alpha * sample(x, noise)[1])
        below = 0.25 * (target + 9 - 0.5) + 0.75 * (target + 7 - 0.5)
        above = 0.75 * (10 + action - target - 0.5) + 0.25 * (14 + action - target - 0.5)
        losses.append((below + above) / 4)
    loss = (losses[0] + 0.5 * losses[1]) / 2
    result = tqc(ent_coef)._critic_loss(*CONTINUOUS, NOISE, tensor(0.2), WEIGHT[:2])
    assert_values(result, total=loss, critic_loss=loss, q_value=15 / 8, priority=losses)


def assert_soft_actor_loss(result, actor, value, ent_coef, alpha):
    (first, first_log_prob), (second, second_log_prob) = sample(1, 0.5), sample(2, -1)
    entropy = -(first_log_prob + second_log_prob) / 2
    loss = -(value(1, first) + value(2, second)) / 2 - alpha * entropy
    surplus = (entropy - -1) * (ent_coef == "auto")
    assert_values(
        result, total=loss + log(0.5) * surplus, actor_loss=loss, entropy=entropy, temperature=alpha
    )
    assert gradient(result, actor.log_temperature) == approx([surplus], rel=1e-5)
    # d action / d mean is 1 - a^2, and d log density / d mean is 2a.
    slopes = [
        alpha * 2 * action - (value(x, action + 1e-6) - value(x, action)) / 1e-6 * (1 - action**2)
        for x, action in [(1, first), (2, second)]
    ]
    assert gradient(result, actor.layers[-1].bias)[0] == approx(sum(slopes) / 2, abs=1e-5)


def smaller_critic(x, action):
    return min(x + 2 * action, 3 - x - action)


@temperatures
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("sac", smaller_critic),
        ("cql", smaller_critic),
        ("redq", lambda x, action: (3 + action) / 2),
        ("tqc", lambda x, action: (8 + 2 * action) / 4),
    ],
)
def test_soft_actors_and_their_temperatures(name, value, ent_coef, alpha):
    built = (
        tqc(ent_coef) if name == "tqc" else soft(name, ent_coef, **{"n_critics": 2} if name == "redq" else {})
    )
    result = built._actor_loss(CONTINUOUS[0], NOISE, tensor(0.2), tensor(-1))
    assert_soft_actor_loss(result, built._actor, value, ent_coef, alpha)


@pytest.mark.parametrize("name", ["redq", "tqc"])
def test_an_ensembles_actor_has_a_value_for_each_row(name):
    built = tqc(0.2) if name == "tqc" else soft(name, 0.2, n_critics=2)
    rows = [(1, 0.5), (2, -1), (-3, 2)]
    together, *apart = (
        built._actor_loss(*tensor(batch).chunk(2, dim=1), tensor(0.2), tensor(-1))[0].item()
        for batch in (rows, *([row] for row in rows))
    )
    assert together == approx(sum(apart) / 3)


@pytest.mark.parametrize(
    ("name", "inputs"),
    [
        ("dqn", []),
        ("qr-dqn", []),
        ("c51", [torch.zeros(3, 0)]),
        ("iqn", [torch.full((2, 8), 0.5)] * 2),
        ("discrete-sac", [tensor(0.2)]),
        ("td3", [NOISE]),
        ("td3+bc", [NOISE]),
        ("sac", [NOISE, tensor(0.2)]),
        ("tqc", [NOISE, tensor(0.2)]),
        ("redq", [NOISE, tensor(0.2), tensor([0, 1])]),
        ("cql", [NOISE.repeat(2, 2, 1), NOISE.repeat(2, 1), tensor(4), tensor(0.2)]),
    ],
)
def test_no_gradient_flows_through_a_td_target(name, inputs):
    discrete = name in ("dqn", "qr-dqn", "c51", "iqn", "discrete-sac")
    built = algorithm(name, "discrete" if discrete else "box")
    observation, action, reward, next_observation, discount = PAIR if discrete else CONTINUOUS
    next_observation = next_observation.clone().requires_grad_()
    loss = getattr(built, "_critic_loss", None) or built._loss
    result = loss(observation, action, reward, next_observation, discount, *inputs)
    assert torch.autograd.grad(result[0], next_observation, allow_unused=True) == (None,)


def cqls_critic_loss(ent_coef, **params):
    built = soft("cql", ent_coef, n_action_samples=1, **params)
    noise, uniform = torch.stack([-NOISE, NOISE]), column(-0.5, 0.25)
    return built._critic_loss(*CONTINUOUS, noise, uniform, tensor(4), tensor(0.2))


@temperatures
def test_cqls_target_with_the_entropy_bonus(ent_coef, alpha):
    _, metrics = cqls_critic_loss(ent_coef, backup_entropy=True)
    assert metrics["critic_loss"].item() == approx(sum(mean_squared_errors(*soft_targets(alpha))), rel=1e-5)


@pytest.mark.parametrize(("params", "td_coef"), [({}, 1), ({"td_coef": 0.5}, 0.5)])
def test_cqls_critics(params, td_coef):
    gaps = []
    for x, action, next_x, noise, uniform in [(1, 0.5, 2, 0.5, -0.5), (2, -1, -2, -1, 0.25)]:
        samples = [sample(x, -noise), sample(next_x, noise), (uniform, log(1 / 2))]
        for critic in (lambda a, x=x: x + 2 * a, lambda a, x=x: 3 - x - a):
            gaps.append(log(sum(exp(critic(a) - log_prob) for a, log_prob in samples) / 3) - critic(action))
    td_loss = td_coef * sum(mean_squared_errors(*soft_targets(alpha=0)))
    assert_values(
        cqls_critic_loss("auto", **params),
        total=td_loss + 4 * sum(gaps) / 2,
        critic_loss=td_loss,
        conservative_gap=sum(gaps) / 4,
        q_value=5.5 / 4,
    )


def test_the_kl_of_a_diagonal_gaussian_from_the_prior():
    actual = kl_from_standard_normal(tensor([[0, 0], [1, -2]]), tensor([[1, 1], [2, 0.5]]))
    assert actual.tolist() == approx([0, ((1 + 4 - 1) / 2 - log(2)) + ((4 + 0.25 - 1) / 2 - log(0.5))])


def test_each_row_of_pearls_minibatch_gets_its_tasks_whole_latent():
    built = algorithm("pearl", "box", latent_size=2, batch_size=2)
    set_affine(built._encoder, [[0, 0, 1], [0, 0, -2], [0, 0, 0], [0, 0, 0]], [0] * 4)
    latents, _ = built._sample_latents(tensor([[[9, 9, 1]], [[9, 9, 3]]]), torch.zeros(2, 2))
    torch.testing.assert_close(latents, tensor([[1, -2], [1, -2], [3, -6], [3, -6]]))


# Two tasks, each with a context of two transitions and a minibatch of one. Only the rewards matter.
CONTEXT = tensor([[[9, 9, 1], [9, 9, 3]], [[9, 9, -2], [9, 9, 0]]])
# The posteriors have the means 2 and -1, and the deviation 0.5. So these make the latents 3 and -1.5.
LATENT_NOISE, LATENTS = column(2, -1), (3, -1.5)


def pearl(ent_coef, **params):
    """As SAC's networks above, and each critic adds the latent to its value."""
    built = algorithm("pearl", "box", ent_coef=ent_coef, latent_size=1, batch_size=1, **params)
    # A factor's mean is the reward, and its variance is softplus(log(e^0.5 - 1)) = 0.5.
    set_affine(built._encoder, [[0, 0, 1], [0, 0, 0]], [0, log(exp(0.5) - 1)])
    set_affine(built._actor.layers, [[0.25, 0], [0, 0]], [0.1, log(0.5)])
    built._actor.log_temperature.data.fill_(log(0.5))
    for critics, members in ((built._critics, CRITICS), (built._target_critics, TARGET_CRITICS)):
        for critic, (((on_x, on_action),), bias) in zip(
            (critics.first, critics.second), members, strict=True
        ):
            set_affine(critic, [[on_x, 1, on_action]], bias)
    return built


@temperatures
@pytest.mark.parametrize(("params", "tasks"), [({}, 2), ({"kl_reduction": "mean"}, 1)])
def test_pearls_critics_and_encoder(ent_coef, alpha, params, tasks):
    built = pearl(ent_coef, **params)
    result = built._critic_loss(CONTEXT, LATENT_NOISE, *CONTINUOUS, NOISE, tensor(0.2), tensor(0.1))
    # A latent adds itself to the value, and its discounted self to the target.
    first, second = (
        target - (1 - discount) * latent
        for target, discount, latent in zip(soft_targets(alpha), (0.5, 0.9), LATENTS, strict=True)
    )
    td_loss = sum(mean_squared_errors(first, second))
    kl = ((2**2 + 0.25 - 1) / 2 + (1**2 + 0.25 - 1) / 2) / 2 - log(0.5)
    assert_values(
        result,
        total=td_loss + 0.1 * tasks * kl,
        critic_loss=td_loss,
        q_value=(2 + 3 + 0 - 1.5) / 2,
        belief_kl=kl,
    )
    # The TD errors reach the encoder through the critics, and not through the targets.
    through_critics = (2 - first) + (1.5 - first) + (0 - second) + (2 - second)
    assert gradient(result, built._encoder.layers[-1].bias)[0] == approx(
        through_critics + 0.1 * tasks * (2 - 1) / 2, rel=1e-5
    )


@temperatures
def test_pearls_actor_does_not_train_the_encoder(ent_coef, alpha):
    built = pearl(ent_coef)
    result = built._actor_loss(CONTEXT, LATENT_NOISE, CONTINUOUS[0], NOISE, tensor(0.2), tensor(-1))
    assert_soft_actor_loss(
        result, built._actor, lambda x, action: smaller_critic(x, action) + LATENTS[x - 1], ent_coef, alpha
    )
    assert gradient(result, built._encoder.layers[-1].bias) == [0, 0]
