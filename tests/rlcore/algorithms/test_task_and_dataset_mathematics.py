"""What sets each multi-task, inner_loop-RL and offline algorithm apart, against a calculation of its own."""

import math

import numpy as np
import pytest
import torch
from scipy import integrate, stats

from rlcore.algorithms.common.maml import TaskBatch, linear_baseline_advantages
from rlcore.algorithms.cql import importance_sampled_logsumexp
from rlcore.algorithms.pearl import product_of_gaussians
from rlcore.algorithms.te_ppo import observation_windows
from rlcore.data.replay.trials import TrialReplayBuffer
from rlcore.nn.parameters import parameters_to_vector, vector_to_parameters
from rlcore.optim.natural_gradient import flat_gradient
from rlcore.snapshots.reader import SnapshotFile
from rlcore.training.loop import Training
from tests.envs import Labelled
from tests.probes import built, normal
from tests.training import plan_for, tiny_spec, train


def task_batch(seed):
    """Of 2 tasks with 6 steps each, which another policy played."""
    observation, action = (normal(2, 6, 1, seed=seed + offset).double() for offset in (0, 1))
    advantage, log_prob = (normal(2, 6, seed=seed + offset).double() for offset in (2, 3))
    return TaskBatch(
        observation, action, 4 * advantage, torch.full((2, 6), 1 / 6).double(), 0.1 * log_prob - 1.4
    )


@pytest.mark.parametrize("inner_steps", [1, 2])
def test_mamls_second_order_gradient_equals_finite_differences(inner_steps):
    inner_loop = built("maml-trpo", "box", net_arch=[3], inner_learning_rate=0.5)._inner_loop
    parameters = list(inner_loop.actor.double().parameters())
    start, batches = (
        0.5 * normal(len(parameters_to_vector(parameters))).double(),
        [task_batch(10 * index) for index in range(inner_steps + 1)],
    )

    def gain(batch, task):
        """By plain autograd on the module itself, with nothing of the inner_loop-gradient's."""
        log_prob, _ = inner_loop.actor.log_prob_and_entropy(batch.observation[task], batch.action[task])
        return ((log_prob - batch.log_prob[task]).exp() * batch.advantage[task]).mean()

    def objective(point):
        gains, slopes = [], []
        for task in (0, 1):
            vector_to_parameters(point, parameters)
            for batch in batches[:-1]:
                vector_to_parameters(
                    parameters_to_vector(parameters) + 0.5 * flat_gradient(gain(batch, task), parameters),
                    parameters,
                )
            gains.append(gain(batches[-1], task))
            slopes.append(flat_gradient(gains[-1], parameters))
        return (sum(gains) / 2).item(), sum(slopes) / 2

    nudges = 1e-6 * torch.eye(len(start)).double()
    differences = torch.tensor(
        [(objective(start + nudge)[0] - objective(start - nudge)[0]) / 2e-6 for nudge in nudges]
    )
    first_order = objective(start)[1]
    vector_to_parameters(start, parameters)
    actual = flat_gradient(
        (inner_loop.post_adaptation(batches)[0] * batches[-1].advantage).mean(), parameters
    )
    torch.testing.assert_close(actual.float(), differences, rtol=1e-4, atol=1e-6)
    assert (first_order - actual).norm() > 0.1 * actual.norm()


def test_mamls_baseline_removes_what_time_alone_explains():
    observation = [np.zeros((3, 1), np.float32)] * 2
    actual = linear_baseline_advantages(
        observation, [np.array([1.0, 1, 1]), np.array([1.0, 1, 3])], gamma=1, gae_lambda=1
    )
    assert actual == pytest.approx([-1, -1, -1, 1, 1, 1], abs=1e-3)


def test_mtsac_moves_each_tasks_temperature_by_that_tasks_entropy():
    algorithm = built("mtsac", "box")
    actor, critics, _ = algorithm.networks.values()
    for parameter in critics.parameters():
        parameter.data.zero_()
    actor.log_temperature.data = torch.tensor([0.0, math.log(3)])
    task, noise = torch.tensor([0, 0, 0, 1]), normal(4, 1)
    observation = torch.cat([normal(4, 1, seed=1), torch.eye(2)[task]], dim=1)
    loss, logged = algorithm._actor_loss(observation, noise, torch.nan, torch.tensor(-1.0))
    log_prob = actor.sample_with_log_prob(observation, noise)[1].detach()
    surplus = 1 - log_prob
    torch.testing.assert_close(
        flat_gradient(loss, [actor.log_temperature]), torch.stack([surplus[:3].sum(), surplus[3]]) / 4
    )
    torch.testing.assert_close(logged["actor_loss"], (log_prob * torch.tensor([1, 1, 1, 3])).mean())


def test_mtsacs_temperatures_are_logged_as_a_mean_and_their_loss_does_not_reach_the_policy():
    algorithm = built("mtsac", "box")
    actor = algorithm.networks["actor"]
    actor.log_temperature.data = torch.tensor([0.0, math.log(3)])
    inputs = torch.tensor([[0.5, 1, 0], [-1, 0, 1]]), normal(2, 1), torch.nan, torch.tensor(-1.0)
    loss, logged = algorithm._actor_loss(*inputs)
    assert logged["temperature"].item() == pytest.approx(2)
    weights = list(actor.layers.parameters())
    torch.testing.assert_close(flat_gradient(loss, weights), flat_gradient(logged["actor_loss"], weights))


def test_a_task_reaches_the_embedded_policy_only_through_its_latent():
    skills = built("te-ppo", "box").networks.skills
    observation = torch.tensor([[0.3, 1, 0], [0.3, 0, 1]])
    assert not torch.equal(*skills(observation))
    skills.means.data[1] = skills.means.data[0]
    assert torch.equal(*skills(observation))


def test_the_reward_for_a_skill_is_the_density_of_its_latent():
    networks = built("te-ppo", "box", latent_size=1, inference_window=1).networks
    last = networks.inference[-1]
    last.weight.data.zero_()
    last.bias.data = torch.tensor([0.4, 0.5])
    networks.skills.means.data[1] = 2.0
    actual = networks.inference_log_prob(
        torch.tensor([[0.0, 0, 1]]), torch.tensor([[1.5]]), torch.zeros(1, 2)
    )
    deviation = math.exp(math.log1p(math.exp(4.5)) - 4)
    assert actual.item() == pytest.approx(stats.norm(0.4, deviation).logpdf(2 + 1.5 / math.e))


def test_a_window_stays_within_its_episode():
    first = np.array([False, False, True, False])[:, None]
    assert observation_windows(np.arange(4.0).reshape(4, 1, 1), first, 3)[:, 0].tolist() == [
        [0, 0, 0],
        [1, 0, 0],
        [2, 2, 2],
        [3, 2, 2],
    ]


def test_rl2_observes_its_action_its_reward_and_the_end_and_trains_on_what_it_observed():
    with Training(plan_for(tiny_spec("rl2", Labelled.ID, params={"n_steps": 5, "n_envs": 1}))) as training:
        algorithm = training.agent.algorithm
        trials, _ = algorithm._collect(training._sampler)
        reward = training._episode_points[0].value / 3
    time, last_action, previous_reward, ended = trials["inputs"][0].T
    assert (time.tolist(), ended.tolist()) == ([0, 1, 2, 0, 1], [0, 0, 0, 1, 0])
    assert previous_reward == pytest.approx([0, *[math.log1p(reward)] * 4])
    assert last_action.tolist() == [0, *trials["action"][0, :-1, 0].clip(-1, 1)]


def test_pearls_belief_is_the_normalised_product_of_its_factors():
    mean, variance = torch.tensor([[[0.5], [-1.0], [2.0]]]), torch.tensor([[[1.0], [0.5], [4.0]]])
    grid = np.linspace(-8, 8, 4001)
    density = stats.norm(mean[0].numpy(), variance[0].sqrt().numpy()).pdf(grid).prod(axis=0)
    centre = np.average(grid, weights=density)
    actual = [moment.item() for moment in product_of_gaussians(mean, variance)]
    assert actual == pytest.approx([centre, np.average((grid - centre) ** 2, weights=density)], abs=1e-5)


def test_pearls_contexts_are_recent_and_its_batches_are_of_the_same_task():
    replay = TrialReplayBuffer(6, 2, 2, np.random.default_rng(0))
    for number in range(9):
        replay.add(np.array([number % 3]), np.full((1, 2, 2), (number % 3, number)))
    context, batch = replay.sample(tasks=50, recent=2, context_size=3, batch_size=8)
    assert (set(context[:, :, 1].ravel()), set(batch[:, :, 1].ravel())) == ({7, 8}, {4, 5, 7, 8})
    assert (batch[:, :, 0] == context[:, :1, 0]).all()


def test_cloning_finds_the_mean_and_the_deviation_of_the_datas_actions(tmp_path):
    params = {"learning_rate": "lin_3e-2", "batch_size": 256}
    spec = tiny_spec("bc", "Counting-v0", 300, params, env_args={"actions": "shifted-box", "length": 300})
    networks = SnapshotFile(train(spec, tmp_path).snapshots[300]).section("networks")
    # Uniform from -1 to 1, once scaled.
    assert networks["log_std"].exp().tolist() == pytest.approx([3**-0.5] * 2, abs=0.02)


def test_gails_discriminator_loss_is_cross_entropy_and_its_penalty_the_squared_slope():
    algorithm = built("gail", "box")
    discriminator, policy_pairs, expert, share = (
        algorithm.networks.discriminator,
        normal(5, 2),
        normal(5, 2, seed=1),
        torch.full((5, 1), 0.25),
    )
    between = 0.75 * policy_pairs + 0.25 * expert
    slope = torch.cat(
        [
            (discriminator(between + nudge) - discriminator(between - nudge)) / 2e-2
            for nudge in 1e-2 * torch.eye(2)
        ],
        dim=1,
    )
    expected = (
        -(1 - discriminator(policy_pairs).sigmoid()).log().mean()
        - discriminator(expert).sigmoid().log().mean()
        + 7 * slope.square().sum() / 5
    )
    torch.testing.assert_close(
        algorithm._discriminator_loss(policy_pairs, expert, share, torch.tensor(7.0))[0],
        expected,
        rtol=1e-3,
        atol=0,
    )


def test_td3_bcs_actor_loss_does_not_depend_on_the_scale_of_rewards():
    algorithm, observation, action = built("td3+bc", "box"), normal(6, 1), normal(6, 1, seed=1).tanh()
    online = algorithm.networks["online"]
    chosen = online["actor"](observation)
    value = online["critics"](observation, chosen)[0]
    expected = (chosen - action).square().mean() - 2.5 * value.mean() / value.abs().mean()
    for last in (online["critics"].weights[-1], online["critics"].biases[-1]):
        last.data *= 1000
    torch.testing.assert_close(algorithm._actor_loss(observation, action, torch.tensor(2.5))[0], expected)


def test_cqls_logsumexp_estimates_the_integral_from_any_density():
    actions = np.random.default_rng(0).normal(0.3, 0.8, 200_000)
    actual = importance_sampled_logsumexp(
        torch.tensor(-3 * actions**2 + actions), torch.tensor(stats.norm(0.3, 0.8).logpdf(actions))
    )
    assert actual.item() == pytest.approx(
        math.log(integrate.quad(lambda at: math.exp(-3 * at**2 + at), -9, 9)[0]), abs=0.01
    )


@pytest.mark.parametrize(("td_coef", "backup_entropy"), [(1, False), (0.5, True)])
def test_cqls_loss_row_by_row(td_coef, backup_entropy):
    algorithm = built(
        "cql", "box", n_action_samples=2, td_coef=td_coef, backup_entropy=backup_entropy, ent_coef=0.3
    )
    actor, critics, targets = algorithm.networks.values()
    observation, action, next_observation = normal(3, 1), normal(3, 1, seed=1).tanh(), normal(3, 1, seed=2)
    reward, discount, noise, uniform_actions = (
        normal(3, seed=3),
        torch.tensor([0.9, 0, 0.9]),
        normal(2, 6, 1, seed=4),
        normal(6, 1, seed=5).tanh(),
    )
    expected = 0
    for row, critic in np.ndindex(3, 2):
        here, there = observation[[row]], next_observation[[row]]
        next_action, log_prob = actor.sample_with_log_prob(there, noise[1, [row]])
        next_value = min(targets(there, next_action)) - 0.3 * log_prob * backup_entropy
        target = reward[row] + discount[row] * next_value
        draws = [
            actor.sample_with_log_prob(at, noise[side, [index]])
            for side, at in enumerate((here, there))
            for index in (row, row + 3)
        ]
        draws += [(uniform_actions[[index]], math.log(0.5)) for index in (row, row + 3)]
        integral = sum((critics(here, drawn)[critic] - log_density).exp() for drawn, log_density in draws) / 6
        value = critics(here, action[[row]])[critic]
        expected += (td_coef * (value - target).square() + 4 * (integral.log() - value))[0] / 3
    actual, _ = algorithm._critic_loss(
        observation,
        action,
        reward,
        next_observation,
        discount,
        noise,
        uniform_actions,
        *torch.tensor([4.0, 0.3]),
    )
    torch.testing.assert_close(actual, expected)
