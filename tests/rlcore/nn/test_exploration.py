import numpy as np
import pytest
import torch
from torch import nn

from rlcore.core.transitions import Transitions
from rlcore.data.normalizer import Normalizer
from rlcore.nn.exploration import ParameterNoise, gsde_log_std, gsde_noise
from rlcore.snapshots.reader import SnapshotFile
from tests.probes import built, drifting, normal
from tests.training import train


@pytest.mark.parametrize(("kind", "correlation"), [("gaussian", 0), ("ornstein-uhlenbeck", 0.85)])
def test_action_noise_has_its_deviation_and_drifts_only_if_it_should(kind, correlation):
    algorithm, observation = built("td3", "box", noise_type=kind), np.zeros((5000, 1), np.float32)
    actions, memory = [], None
    for _ in range(30):
        action, memory = algorithm._act_with_noise(observation, memory, std=0.1)
        actions.append(action[:, 0] - algorithm.policy().act(observation, None).action[:, 0])
    assert (actions[-1].mean(), actions[-1].std()) == pytest.approx((0, 0.1), abs=0.005)
    assert np.corrcoef(actions[-2:])[0, 1] == pytest.approx(correlation, abs=0.05)


def test_state_dependent_noise_has_the_deviation_that_the_loss_assumes_and_lasts_its_lifetime():
    features, std = np.tile([1.0, -2.0], (20_000, 1)), np.array([[3.0, 0.0], [2.0, 0.5]])
    draws, memory, rng = [], None, np.random.default_rng(0)
    for step in range(1, 5):
        noise, memory = gsde_noise(step * features, std, memory, 3, rng)
        draws.append(noise / step)
    assumed = gsde_log_std(torch.tensor(features[:1]), torch.tensor(std).log()).exp()
    np.testing.assert_allclose([draws[0].std(axis=0), assumed[0]], [[5, 1], [5, 1]], rtol=0.02)
    assert [np.allclose(draws[0], later) for later in draws[1:]] == [True, True, False]


def test_ppo_knows_the_density_of_what_gsde_does():
    actor = built("ppo", "box", use_sde=True, log_std_init=-1).networks
    observation = np.full((20_000, 1), 2, np.float32)
    action = (
        actor.stochastic_policy(np.random.default_rng(0), sde_sample_freq=4).act(observation, None).action
    )
    entropy = np.log(action.std() * (2 * np.pi * np.e) ** 0.5)
    rollout = Transitions(observation[None], action[None], np.zeros((1, len(action))), *[None] * 4, {})
    assert -actor.rollout_log_probs(rollout, Normalizer(1)).mean() == pytest.approx(entropy, abs=0.02)


def test_parameter_noise_holds_for_an_episode_and_finds_the_scale_that_moves_actions_as_asked():
    network, observation = nn.Sequential(nn.Linear(99, 50)), normal(200, 99)
    noisy = ParameterNoise(network, torch.device("cpu"), np.random.default_rng(0))
    first, memory = noisy(observation.numpy(), None)
    assert np.array_equal(noisy(observation.numpy(), memory)[0], first)
    assert not np.allclose(noisy(observation.numpy(), 0 * memory)[0], first)
    for _ in range(250):
        noisy.adapt(
            observation, lambda clean, other: (clean - other).square().mean().sqrt(), target_distance=0.5
        )
    # Each output sums the noise of 100 weights.
    assert noisy.scale == pytest.approx(0.5 / 10, rel=0.05)


def test_td3_updates_its_actor_only_every_policy_delay(tmp_path):
    result = train(drifting("td3", {"policy_delay": 5}), tmp_path)
    state = SnapshotFile(result.snapshots[160]).section("algorithm")
    assert (state["critic_step"]["count"], state["actor_step"]["count"]) == (31, 6)
