"""Sets networks to affine functions, so that a loss has a closed form."""

import torch
from torch import nn

from tests.probes import built


def tensor(values):
    return torch.tensor(values, dtype=torch.float32)


def column(*values):
    return tensor(values)[:, None]


def algorithm(name, actions, **params):
    """Its MLPs have the one ReLU layer that `set_affine` needs."""
    return built(name, actions, net_arch=[8], activation="relu", **params)


def _layers(weight, bias):
    """relu(x) - relu(-x) is x."""
    weight = tensor(weight)
    first = torch.zeros(8, weight.shape[1])
    first[:4], first[4:] = torch.eye(4, weight.shape[1]), -torch.eye(4, weight.shape[1])
    padded = nn.functional.pad(weight, (0, 4 - weight.shape[1]))
    return first, torch.zeros(8), torch.cat([padded, -padded], dim=1), tensor(bias)


@torch.no_grad()
def set_affine(network, weight, bias):
    """`network(x)` becomes `weight @ x + bias`, for up to 4 inputs."""
    for parameter, value in zip(network.parameters(), _layers(weight, bias), strict=True):
        parameter.copy_(value)


@torch.no_grad()
def set_members(ensemble, *members):
    """As `set_affine`, with a (weight, bias) for each member."""
    for index, member in enumerate(members):
        first, first_bias, last, last_bias = _layers(*member)
        ensemble.weights[0][index], ensemble.biases[0][index] = first.T, first_bias
        ensemble.weights[1][index], ensemble.biases[1][index] = last.T, last_bias


@torch.no_grad()
def set_constant(network, *outputs):
    network[-1].weight.zero_()
    network[-1].bias.copy_(tensor(outputs))


def values(result):
    """A loss and its metrics as plain numbers, with the loss under `total`."""
    loss, metrics = result
    return {"total": loss.item()} | {name: metric.tolist() for name, metric in metrics.items()}


def gradient(result, parameter):
    (found,) = torch.autograd.grad(result[0], parameter, retain_graph=True, materialize_grads=True)
    return found.flatten().tolist()


def assert_values(result, **expected):
    torch.testing.assert_close(values(result), expected, rtol=1e-5, atol=1e-5, check_dtype=False)
