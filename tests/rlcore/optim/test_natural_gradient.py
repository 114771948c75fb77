import pytest
import torch

from rlcore.optim.natural_gradient import natural_step


@pytest.mark.parametrize("size", [1e-40, 5e-23, 1, 1e25])
def test_a_natural_step_is_as_long_as_its_bound_however_small_or_large_the_gradient(size):
    fisher = torch.tensor([0.04, 0.01])
    step = natural_step(torch.tensor([size, size / 2]), fisher.mul, target_kl=0.01, steps=10)
    assert step.tolist() == pytest.approx([0.5, 1], rel=1e-3)


@pytest.mark.parametrize(("gradient", "curvature"), [(0.0, 1.0), (1.0, -1e-9)])
def test_there_is_no_natural_step_without_a_gradient_or_a_curvature(gradient, curvature):
    assert natural_step(torch.tensor([gradient]), torch.tensor([curvature]).mul, 0.01, 10).tolist() == [0]
