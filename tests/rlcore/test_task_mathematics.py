"""What sets each multi-task, meta-RL and offline algorithm apart, against a calculation of its own."""

import math

import numpy as np
import pytest
import torch
from scipy import integrate, stats

from rlcore.algorithms.common.maml import Stage, advantages
from rlcore.algorithms.cql import soft_maximum
from rlcore.algorithms.pearl import product_of_gaussians
from rlcore.algorithms.te_ppo import windows
from rlcore.data.replay.trials import TrialReplayBuffer
from rlcore.optim.natural_gradient import flat_gradient
from rlcore.snapshots.reader import SnapshotFile
from rlcore.training.loop import Training
from tests.envs import Labelled
from tests.probes import built, normal
from tests.training import plan_for, tiny_spec, train


def stage(seed):
    """Of 2 tasks with 6 steps each, which another policy played."""
    observation, action = (normal(2, 6, 1, seed=seed + own).double() for own in (0, 1))
    advantage, log_prob = (normal(2, 6, seed=seed + own).double() for own in (2, 3))
    return Stage(observation, action, 4 * advantage, torch.full((2, 6), 1 / 6).double(), 0.1 * log_prob - 1.4)


@pytest.mark.parametrize("inner_steps", [1, 2])
def test_mamls_second_order_gradient_equals_finite_differences(inner_steps):
    meta = built("maml-trpo", "box", net_arch=[3], inner_learning_rate=0.5)._meta
    parameters = list(meta.actor.double().parameters())
    start, stages = (
        0.5 * normal(len(parameters.parameters_to_vector(parameters))).double(),
        [stage(10 * own) for own in range(inner_steps + 1)],
    )

    def gain(own, task):
        """By plain autograd on the module itself, with nothing of the meta-gradient's."""
        log_prob, _ = meta.actor.log_prob_and_entropy(own.observation[task], own.action[task])
        return ((log_prob - own.log_prob[task]).exp() * own.advantage[task]).mean()

    def objective(point):
        gains, slopes = [], []
        for task in (0, 1):
            parameters.vector_to_parameters(point, parameters)
            for own in stages[:-1]:
                parameters.vector_to_parameters(
                    parameters.parameters_to_vector(parameters)
                    + 0.5 * flat_gradient(gain(own, task), parameters),
                    parameters,
                )
            gains.append(gain(stages[-1], task))
            slopes.append(flat_gradient(gains[-1], parameters))
        return (sum(gains) / 2).item(), sum(slopes) / 2

    nudges = 1e-6 * torch.eye(len(start)).double()
    differences = torch.tensor(
        [(objective(start + own)[0] - objective(start - own)[0]) / 2e-6 for own in nudges]
    )
    first_order = objective(start)[1]
    parameters.vector_to_parameters(start, parameters)
    found = flat_gradient((meta.after(stages)[0] * stages[-1].advantage).mean(), parameters)
    torch.testing.assert_close(found.float(), differences, rtol=1e-4, atol=1e-6)
    assert (first_order - found).norm() > 0.1 * found.norm()


def test_mamls_baseline_removes_what_time_alone_explains():
    seen = [np.zeros((3, 1), np.float32)] * 2
    found = advantages(seen, [np.array([1.0, 1, 1]), np.array([1.0, 1, 3])], gamma=1, gae_lambda=1)
    assert found == pytest.approx([-1, -1, -1, 1, 1, 1], abs=1e-3)


def test_mtsac_moves_each_tasks_temperature_by_that_tasks_entropy():
    actor = built("mtsac", "box").networks["actor"]
    actor.log_temperature.data = torch.tensor([0.0, math.log(3)])
    task, noise = torch.tensor([0, 0, 0, 1]), normal(4, 1)
    seen = torch.cat([normal(4, 1, seed=1), torch.eye(2)[task]], dim=1)
    loss, logged = actor.loss(lambda _, action: 0 * action[:, 0], seen, noise, torch.nan, torch.tensor(-1.0))
    log_prob = actor(seen, noise)[1].detach()
    surplus = 1 - log_prob
    torch.testing.assert_close(
        flat_gradient(loss, [actor.log_temperature]), torch.stack([surplus[:3].sum(), surplus[3]]) / 4
    )
    torch.testing.assert_close(logged["actor_loss"], (log_prob * torch.tensor([1, 1, 1, 3])).mean())


def test_a_task_reaches_the_embedded_policy_only_through_its_latent():
    skills = built("te-ppo", "box").networks.skills
    seen = torch.tensor([[0.3, 1, 0], [0.3, 0, 1]])
    assert not torch.equal(*skills(seen))
    skills.means.data[1] = skills.means.data[0]
    assert torch.equal(*skills(seen))


def test_the_reward_for_a_skill_is_the_density_of_its_latent():
    networks = built("te-ppo", "box", latent_size=1, inference_window=1).networks
    last = networks.inference[-1]
    last.weight.data.zero_()
    last.bias.data = torch.tensor([0.4, 0.5])
    networks.skills.means.data[1] = 2.0
    found = networks.inferred(torch.tensor([[0.0, 0, 1]]), torch.tensor([[1.5]]), torch.zeros(1, 2))
    deviation = math.exp(math.log1p(math.exp(4.5)) - 4)
    assert found.item() == pytest.approx(stats.norm(0.4, deviation).logpdf(2 + 1.5 / math.e))


def test_a_window_stays_within_its_episode():
    first = np.array([False, False, True, False])[:, None]
    assert windows(np.arange(4.0).reshape(4, 1, 1), first, 3)[:, 0].tolist() == [
        [0, 0, 0],
        [1, 0, 0],
        [2, 2, 2],
        [3, 2, 2],
    ]


def test_rl2_hears_its_action_its_reward_and_the_end_and_trains_on_what_it_heard():
    with Training(plan_for(tiny_spec("rl2", Labelled.ID, params={"n_steps": 5, "n_envs": 1}))) as training:
        algorithm = training.agent.algorithm
        trials, _ = algorithm._collect(training._sampler)
        reward = training._sampler.take_episodes()[0].total_reward / 3
    time, last_action, heard, ended = trials["inputs"][0].T
    assert (time.tolist(), ended.tolist()) == ([0, 1, 2, 0, 1], [0, 0, 0, 1, 0])
    assert heard == pytest.approx([0, *[math.log1p(reward)] * 4])
    assert last_action.tolist() == [0, *trials["action"][0, :-1, 0].clip(-1, 1)]


def test_pearls_belief_is_the_normalised_product_of_its_factors():
    mean, variance = torch.tensor([[[0.5], [-1.0], [2.0]]]), torch.tensor([[[1.0], [0.5], [4.0]]])
    grid = np.linspace(-8, 8, 4001)
    density = stats.norm(mean[0].numpy(), variance[0].sqrt().numpy()).pdf(grid).prod(axis=0)
    centre = np.average(grid, weights=density)
    found = [own.item() for own in product_of_gaussians(mean, variance)]
    assert found == pytest.approx([centre, np.average((grid - centre) ** 2, weights=density)], abs=1e-5)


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
    judge, own, expert, share = (
        algorithm.networks.discriminator,
        normal(5, 2),
        normal(5, 2, seed=1),
        torch.full((5, 1), 0.25),
    )
    between = 0.75 * own + 0.25 * expert
    slope = torch.cat(
        [(judge(between + nudge) - judge(between - nudge)) / 2e-2 for nudge in 1e-2 * torch.eye(2)], dim=1
    )
    wanted = (
        -(1 - judge(own).sigmoid()).log().mean()
        - judge(expert).sigmoid().log().mean()
        + 7 * slope.square().sum() / 5
    )
    torch.testing.assert_close(
        algorithm._discriminator_loss(own, expert, share, torch.tensor(7.0))[0], wanted, rtol=1e-3, atol=0
    )


def test_td3_bcs_actor_loss_does_not_depend_on_the_scale_of_rewards():
    algorithm, seen, action = built("td3+bc", "box"), normal(6, 1), normal(6, 1, seed=1).tanh()
    online = algorithm.networks["online"]
    chosen = online["actor"](seen)
    value = online["critics"](seen, chosen)[0]
    wanted = (chosen - action).square().mean() - 2.5 * value.mean() / value.abs().mean()
    for last in (online["critics"].weights[-1], online["critics"].biases[-1]):
        last.data *= 1000
    torch.testing.assert_close(algorithm._actor_loss(seen, action, torch.tensor(2.5))[0], wanted)


def test_cqls_soft_maximum_estimates_the_integral_from_any_density():
    actions = np.random.default_rng(0).normal(0.3, 0.8, 200_000)
    found = soft_maximum(
        torch.tensor(-3 * actions**2 + actions), torch.tensor(stats.norm(0.3, 0.8).logpdf(actions))
    )
    assert found.item() == pytest.approx(
        math.log(integrate.quad(lambda at: math.exp(-3 * at**2 + at), -9, 9)[0]), abs=0.01
    )


def test_cqls_loss_row_by_row():
    algorithm = built("cql", "box", n_action_samples=2)
    actor, critics, targets = algorithm.networks.values()
    seen, action, reached = normal(3, 1), normal(3, 1, seed=1).tanh(), normal(3, 1, seed=2)
    reward, discount, noise, anywhere = (
        normal(3, seed=3),
        torch.tensor([0.9, 0, 0.9]),
        normal(2, 6, 1, seed=4),
        normal(6, 1, seed=5).tanh(),
    )
    wanted = 0
    for row, critic in np.ndindex(3, 2):
        here, there = seen[[row]], reached[[row]]
        target = reward[row] + discount[row] * min(targets(there, actor(there, noise[1, [row]])[0]))
        draws = [
            actor(at, noise[side, [own]]) for side, at in enumerate((here, there)) for own in (row, row + 3)
        ]
        draws += [(anywhere[[own]], math.log(0.5)) for own in (row, row + 3)]
        integral = sum((critics(here, drawn)[critic] - log_density).exp() for drawn, log_density in draws) / 6
        value = critics(here, action[[row]])[critic]
        wanted += (0.5 * (value - target).square() + 4 * (integral.log() - value))[0] / 3
    found, _ = algorithm._critic_loss(
        seen, action, reward, reached, discount, noise, anywhere, torch.tensor(4.0)
    )
    torch.testing.assert_close(found, wanted)
