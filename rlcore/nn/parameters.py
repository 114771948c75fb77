"""A network's weights as one vector."""

from collections.abc import Iterable

import torch
from torch import Tensor


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    return torch.cat([parameter.detach().flatten() for parameter in parameters])


@torch.no_grad()
def vector_to_parameters(vector: Tensor, parameters: Iterable[Tensor]) -> None:
    """In place, unlike torch's `vector_to_parameters`, so that views of the weights stay true."""
    targets = list(parameters)
    for parameter, piece in zip(targets, vector.split([target.numel() for target in targets]), strict=True):
        parameter.copy_(piece.view(parameter.shape))
