"""IQL's losses and its fine-tuning, and minibatches that are partly from a dataset."""

from math import exp, log, pi, tanh

import numpy as np
import pytest

import rlcore
from rlcore.optim.gradient_step import GradientStep
from rlcore.planning.resolve import resolve
from rlcore.spec import departures
from tests.datasets import recorded
from tests.rlcore.algorithms.affine import algorithm, assert_values, column, set_affine, set_constant, tensor
from tests.training import assert_resumes_exactly_here, tiny_spec, train

OBSERVATION, ACTION = column(1, 2, 0), column(0.5, -0.5, 1)


@pytest.fixture
def iql():
    """V(x) is x. The targets' minimum is x + a, x + 3a and x + a, so the advantages are 0.5, -1.5 and 1."""
    built = algorithm("iql", "box")
    set_affine(built._value, [[1]], [0])
    set_affine(built._target_critics.first, [[1, 1]], [0])
    set_affine(built._target_critics.second, [[1, 3]], [0])
    return built


def test_iqls_value_is_an_expectile(iql):
    loss = (0.7 * 0.5**2 + 0.3 * 1.5**2 + 0.7 * 1**2) / 3
    assert_values(iql._value_loss(OBSERVATION, ACTION, tensor(0.7)), total=loss, value_loss=loss)


def test_iqls_actor_clones_by_clipped_advantage_weights(iql):
    set_constant(iql._mean[:-1], 1)
    weights = np.array([exp(2.5), exp(-7.5), 100])
    log_probs = -0.5 * (np.array([0.5, -0.5, 1]) - tanh(1)) ** 2 - 0.5 * log(2 * pi)
    loss = -(weights * log_probs).mean()
    result = iql._actor_loss(OBSERVATION, ACTION, tensor(5))
    assert_values(result, total=loss, actor_loss=loss, advantage_weight=weights.mean())


def test_iqls_critics_bootstrap_from_the_value(iql):
    set_affine(iql._critics.first, [[1, 0]], [0])
    set_affine(iql._critics.second, [[0, 2]], [0])
    # The targets are 3, -1 and 2.
    result = iql._critic_loss(OBSERVATION, ACTION, tensor([1, 0, 2]), column(4, -2, 9), tensor([0.5, 0.5, 0]))
    loss = ((2**2 + 3**2 + 2**2) + (2**2 + 0**2 + 0**2)) / 3
    assert_values(result, total=loss, critic_loss=loss, q_value=1)


@pytest.fixture
def dataset_shares(monkeypatch):
    """Of each critic's minibatch. The dataset's episodes have one step, and those of training have no end."""
    shares, call = [], GradientStep.__call__

    def watching(self, *arguments, **inputs):
        shares.extend([np.mean(inputs["discount"] == 0)] if "discount" in inputs else [])
        call(self, *arguments, **inputs)

    monkeypatch.setattr(GradientStep, "__call__", watching)
    return shares


def on_counting(name, steps, params, episodes=4):
    dataset = recorded("Counting-v0", {"actions": "box", "length": 1}, episodes)
    env_args = {"actions": "box", "length": 10, "truncates": True}
    return tiny_spec(name, "Counting-v0", steps, params, env_args=env_args, dataset=dataset)


@pytest.mark.parametrize(
    ("name", "params", "share"), [("sac", {}, 0.5), ("redq", {"offline_ratio": 0.25}, 0.25)]
)
def test_a_fixed_share_of_each_minibatch_is_from_the_dataset(name, params, share, dataset_shares, tmp_path):
    spec = on_counting(name, 96, params | {"normalize_rewards": True})
    assert_resumes_exactly_here(spec | {"extensions": ["rnd"]}, tmp_path)
    assert set(dataset_shares) == {share}
    assert "offline data in each minibatch" in departures.departures(resolve(spec).model_dump(mode="json"))


def test_fine_tuning_begins_at_its_update_and_samples_all_data_alike(dataset_shares, tmp_path):
    result = train(on_counting("iql", 100, {"online_after": 35, "batch_size": 2000}, episodes=20), tmp_path)
    assert [step for name, step, _ in result.points if name == "episode/return"] == [45, 55, 65, 75, 85, 95]
    assert dataset_shares[:35] == [1] * 35
    assert dataset_shares[35:] == pytest.approx([20 / (20 + own) for own in range(1, 66)], abs=0.05)


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        (on_counting("sac", 100, {"replay": "prioritized"}), "params.replay: Must be uniform with a dataset"),
        (
            on_counting("sac", 100, {"offline_ratio": 0.1}) | {"dataset": None},
            "offline_ratio: Needs a dataset",
        ),
        (on_counting("iql", 100, {"online_after": 100}), "online_after: Must be under steps"),
        (on_counting("td3", 100, {}), "td3 reads no dataset"),
        (on_counting("sac", 100, {}) | {"algorithm": "RLPD"}, "use redq or sac with a dataset"),
    ],
)
def test_what_would_be_ignored_is_refused(spec, words):
    with pytest.raises(rlcore.SpecError, match=words):
        resolve(spec)
