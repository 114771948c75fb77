from math import log

import numpy as np
import pytest

import rlcore
from rlcore.planning.resolve import resolve
from tests.rlcore.algorithms.affine import algorithm, column, gradient, set_constant, tensor, values
from tests.training import tiny_spec, train


def test_the_loss_is_the_scaled_lagrangian_and_clips_only_the_rewards_term():
    built = algorithm("ppo-lagrangian", "discrete")
    for network, outputs in (("actor", (0, log(3))), ("critic", (1,)), ("cost_critic", (2,))):
        set_constant(getattr(built.networks, network), *outputs)
    # The ratios are 1.5 and 0.5.
    result = built._loss(
        *(column(0, 0), column(1, 0), tensor([log(0.5), log(0.5)]), tensor([2, -1]), tensor([3, 1])),
        *(tensor([1, -2]), tensor([2, 5]), *tensor([0.2, 0, 0.5, 3])),
    )
    policy_loss = -((1.2 * 2 - 0.8) / 2 - 3 * (1.5 - 1) / 2) / 4
    expected = {"policy_loss": policy_loss, "value_loss": 2, "cost_value_loss": 4.5, "multiplier": 3}
    expected["total"] = policy_loss + 0.5 * (2 + 4.5)
    assert {name: values(result)[name] for name in expected} == pytest.approx(expected, abs=1e-5)
    assert gradient(built._multiplier_loss(tensor(7)), built.networks.raw_multiplier) == [-7]


def test_an_episodes_cost_carries_over_from_one_rollout_to_the_next():
    built, no, yes = algorithm("ppo-lagrangian", "discrete"), False, True
    first, ended = np.array([[yes, yes], [no, yes]]), np.array([[no, yes], [no, no]])
    assert built._episode_costs(np.array([[1, 10], [2, 20]]), first, ended) == [10]
    assert built._episode_costs(np.array([[4, 40]]), np.array([[no, no]]), np.array([[yes, yes]])) == [7, 60]


@pytest.mark.parametrize(("limit", "sign"), [(0, 1), (1, -1)])
def test_the_multiplier_rises_over_the_limit_and_falls_under_it(limit, sign, tmp_path):
    result = train(tiny_spec("ppo-lagrangian", "Counting-v0", 800, {"cost_limit": limit}), tmp_path)
    assert set(np.sign(np.diff(result.series("train/multiplier")))) == {sign}
    assert set(result.series("episode/cost")) == {0.02}


def test_the_proportional_term_adds_to_the_multiplier(tmp_path):
    specs = [
        tiny_spec("ppo-lagrangian", "Counting-v0", 16, {"cost_limit": 0, "multiplier_kp": kp})
        for kp in (0, 50)
    ]
    plain, damped = (train(spec, tmp_path).series("train/multiplier")[0] for spec in specs)
    assert damped - plain == pytest.approx(50 * 0.02, abs=1e-5)


def test_an_environment_with_no_cost_is_refused():
    with pytest.raises(rlcore.SpecError, match=r"params\.cost_key: CartPole-v1 has no cost in its info"):
        resolve({"algorithm": "ppo-lagrangian", "env": "CartPole-v1", "steps": 100})
