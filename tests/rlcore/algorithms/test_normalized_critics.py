"""PQN, CrossQ and DroQ, which have normalization or dropout in the place of targets or of an ensemble."""

from math import log, pi, sqrt

import numpy as np
import pytest
import torch
from torch import nn

from rlcore.nn.batch_renorm import EPSILON, BatchRenorm
from rlcore.optim.gradient_step import GradientStep
from rlcore.snapshots.reader import SnapshotFile
from tests.probes import built, drifting, normal
from tests.rlcore.algorithms.affine import algorithm, assert_values, column, set_affine, set_constant, tensor
from tests.training import tiny_spec, train


def test_pqns_loss():
    pqn = algorithm("pqn", "discrete", layer_norm=False)
    set_affine(pqn.networks, [[1], [-1]], [0, 2])
    # The taken actions have the values 1 and -2.
    assert_values(pqn._loss(column(1, 4), column(0, 1), tensor([3, 1])), total=3.25, loss=3.25, q_value=-0.5)


def test_pqns_targets_are_q_lambda_returns_of_the_greedy_value(tmp_path, monkeypatch):
    seen = {}

    def record(self, *arguments, observation, value_target, **inputs):
        seen.update(zip(observation[:, 0].tolist(), value_target.tolist(), strict=True))

    monkeypatch.setattr(GradientStep, "__call__", record)
    monkeypatch.setattr(
        "rlcore.algorithms.pqn.Predictor", lambda *_: lambda rows: np.hstack([-rows, 10 * rows])
    )
    params = {"n_envs": 1, "n_steps": 3, "gamma": 0.5, "q_lambda": 0.25}
    train(tiny_spec("pqn", "Counting-v0", 3, params), tmp_path)
    middle = 1 + 0.5 * (0.25 * 1 + 0.75 * 20)
    assert seen == {2: 1, 1: middle, 0: 1 + 0.5 * (0.25 * middle + 0.75 * 10)}


def test_crossqs_critics_normalize_a_batch_and_its_successors_together():
    crossq = algorithm("crossq", "box", ent_coef=0.5)
    set_constant(crossq._actor.layers, 0, 0)
    for name, scale in (("first", 1), ("second", 2)):
        head = nn.Linear(2, 1, bias=False)
        head.weight.data = tensor([[scale, 0]])
        setattr(crossq._critics, name, nn.Sequential(BatchRenorm(2, 0.99, 10), head).train())
    # Together, the observations have a mean of 2 and a variance of 5.
    unit, bonus = 1 / sqrt(5 + EPSILON), 0.5 * 0.5 * log(2 * pi)
    values = np.outer([1, 2], [-3 * unit, -1 * unit])
    errors = values - [1 + 0.5 * (1 * unit + bonus), 2]
    result = crossq._critic_loss(
        column(-1, 1), column(0, 0), tensor([1, 2]), column(3, 5), tensor([0.5, 0]), column(0, 0), tensor(0.5)
    )
    loss, priority = np.square(errors).mean(), np.abs(errors).mean(axis=0).tolist()
    assert_values(result, total=loss, critic_loss=loss, q_value=values.mean(), priority=priority)


def test_batch_renorm_is_batch_norm_until_it_is_warm_and_then_follows_its_running_statistics():
    layer, batch = BatchRenorm(3, momentum=0.5, warmup_steps=1), 1.5 * normal(50, 3) + 1
    torch.testing.assert_close(layer(batch), nn.BatchNorm1d(3, eps=EPSILON)(batch))
    torch.testing.assert_close(layer.running_mean, batch.mean(dim=0) / 2)
    acting = layer.eval()(batch)
    torch.testing.assert_close(layer.train()(batch), acting)
    # The corrections are bounded, by 3 and 5.
    far = layer(1000 * batch)
    torch.testing.assert_close(
        (far.std(dim=0, correction=0), far.mean(dim=0)), (torch.full((3,), 3.0), torch.full((3,), 5.0))
    )


@pytest.mark.parametrize("execution", ["eager", pytest.param("compiled", marks=pytest.mark.slow)])
def test_each_of_crossqs_networks_updates_its_statistics_only_in_its_own_step(execution, tmp_path):
    snapshot = SnapshotFile(train(drifting("crossq", execution=execution), tmp_path).snapshots[160])
    weights, state = snapshot.section("networks"), snapshot.section("algorithm")
    assert weights["critics.first.0.steps"] == state["critic_step"]["count"] == 31
    assert weights["actor.layers.0.steps"] == state["actor_step"]["count"] == 15


def test_droq_has_dropout_wherever_a_critic_is_read():
    droq, modes = built("droq", "box"), []
    for layer in droq.networks.modules():
        if isinstance(layer, nn.Dropout):
            layer.register_forward_hook(lambda layer, *_: modes.append(layer.training))
    rows = np.zeros((8, 1), np.float32)
    inputs = {"observation": rows, "noise": rows, "ent_coef": 0.1, "target_entropy": -1}
    droq._actor_step(0.1, **inputs)
    modes.clear()
    droq._actor_step(0.1, **inputs)
    assert modes == [True, True]
    targets = {id(layer) for layer in droq._target_critics.modules() if isinstance(layer, nn.Dropout)}
    assert len(targets & set(map(id, droq._critic_step._trained.modules()))) == 2
