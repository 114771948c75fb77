import numpy as np
import pytest
import torch

from rlcore.nn.inference import Predictor
from rlcore.nn.networks import mlp, predict
from rlcore.optim.gradient_step import GradientStep

CPU = torch.device("cpu")


@pytest.mark.parametrize("activation", ["tanh", "relu", "elu"])
def test_it_follows_the_network_through_training_and_loading(activation):
    network = mlp(3, [5, 4], 2, activation)
    predictor = Predictor(network, CPU)
    step = GradientStep(network, network, lambda rows: (network(rows).sum(), {}))
    rows = np.random.default_rng(0).normal(size=(6, 3)).astype(np.float32)
    given, right = [], []
    for change in (
        lambda: None,
        lambda: step(0.1, rows=rows),
        lambda: network.load_state_dict(mlp(3, [5, 4], 2, activation).state_dict()),
    ):
        change()
        given += [predictor(rows), predictor(rows[:1])]
        right += [predict(network, rows, CPU), predict(network, rows[:1], CPU)]
    np.testing.assert_allclose(np.concatenate(given), np.concatenate(right), atol=1e-6)


@pytest.mark.parametrize("activation", ["tanh", "elu"])
def test_a_large_batch_in_pieces_gives_the_networks_outputs(activation):
    network, rows = mlp(3, [64, 64], 2, activation), 5 * np.random.default_rng(0).normal(size=(1300, 3))
    rows = rows.astype(np.float32)
    np.testing.assert_allclose(Predictor(network, CPU)(rows), predict(network, rows, CPU), atol=2e-6)
