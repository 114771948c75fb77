"""Action distributions. They sample no noise themselves: it comes in as an argument."""

import math
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rlcore.core.protocols import Array
from rlcore.envs.spaces import ActionCodec

_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


class ActionDistribution:
    """Independent Gaussians for an action's continuous part, and a categorical for each choice.

    A network's `output` holds the means, then the logits of each choice in turn.
    """

    def __init__(self, actions: ActionCodec) -> None:
        self._continuous, self._bounded = actions.continuous, actions.bounded
        edges = np.cumsum([actions.continuous, *actions.choices]).tolist()
        self._logits = [slice(start, stop) for start, stop in pairwise(edges)]
        self.output_size: int = edges[-1]

    def mode(self, output: Tensor) -> Tensor:
        """The likeliest action."""
        means = [output[:, : self._continuous]] if self._continuous else []
        choices = [output[:, logits].argmax(dim=1, keepdim=True).float() for logits in self._logits]
        return torch.cat([*means, *choices], dim=1)

    def sample(self, output: Array, std: Array | float, rng: np.random.Generator) -> Array:
        """Actions for an array of outputs."""
        # The Gumbel-max trick: the argmax of logits plus Gumbel noise is a sample of their softmax.
        if not self._continuous and len(self._logits) == 1:
            scores: Array = rng.gumbel(size=output.shape)
            scores += output.astype(np.float64)
            return np.asarray(scores.argmax(axis=1, keepdims=True), np.float32)
        if not self._logits:
            return np.asarray(output + std * rng.standard_normal(output.shape).astype(np.float32))
        noisy = output.copy()
        if self._continuous:
            noisy[:, : self._continuous] += std * rng.standard_normal((len(output), self._continuous))
        noisy[:, self._continuous :] += rng.gumbel(size=(len(output), self.output_size - self._continuous))
        return self.numpy_mode(noisy)

    def numpy_mode(self, output: Array) -> Array:
        """As `mode`, in NumPy."""
        action = output[:, : self._continuous + len(self._logits)].copy()
        for column, logits in enumerate(self._logits, self._continuous):
            action[:, column] = output[:, logits].argmax(axis=1)
        return action

    def numpy_log_prob(self, output: Array, log_std: Array, action: Array) -> Array:
        """As `log_prob_and_entropy`, in NumPy and without the entropy."""
        noise = (action[:, : self._continuous] - output[:, : self._continuous]) / np.exp(log_std)
        log_prob: Array = (-0.5 * np.square(noise) - log_std - _LOG_ROOT_TWO_PI).sum(axis=1)
        for column, logits in enumerate(self._logits, self._continuous):
            # Transposed, since NumPy is slow to reduce along a short last axis.
            scores = np.ascontiguousarray(output[:, logits].T)
            scores = scores - scores.max(axis=0)
            chosen = scores[action[:, column].astype(np.intp), np.arange(len(action))]
            log_prob += chosen - np.log(np.exp(scores).sum(axis=0))
        return log_prob

    def encode(self, action: Array) -> Array:
        """Actions as they took effect, as a network's input: clipped, with discrete ones one-hot."""
        continuous = action[..., : self._continuous]
        choices = [
            action[..., column, None] == np.arange(logits.stop - logits.start)
            for column, logits in enumerate(self._logits, self._continuous)
        ]
        return np.concatenate(
            [continuous.clip(-1, 1) if self._bounded else continuous, *choices], axis=-1, dtype=np.float32
        )

    def log_prob_and_entropy(self, output: Tensor, log_std: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        """For each row."""
        log_prob = entropy = output.new_zeros(len(output))
        if self._continuous:
            noise = (action[:, : self._continuous] - output[:, : self._continuous]) / log_std.exp()
            log_prob = log_prob + gaussian_log_prob(noise, log_std)
            entropy = entropy + (0.5 + _LOG_ROOT_TWO_PI + log_std).sum(dim=-1)
        for column, logits in enumerate(self._logits, self._continuous):
            log_probs = output[:, logits].log_softmax(dim=1)
            log_prob = log_prob + select(log_probs, action[:, column])
            entropy = entropy - (log_probs.exp() * log_probs).sum(dim=1)
        return log_prob, entropy

    def kl_divergence(self, old: Tensor, old_log_std: Tensor, new: Tensor, new_log_std: Tensor) -> Tensor:
        """KL(old || new), for each row."""
        shift = (old - new)[:, : self._continuous] / new_log_std.exp()
        log_std_ratio = new_log_std - old_log_std
        kl = (log_std_ratio + 0.5 * ((-2 * log_std_ratio).exp() + shift.square() - 1)).sum(dim=1)
        for logits in self._logits:
            old_log_probs, new_log_probs = (
                old[:, logits].log_softmax(dim=1),
                new[:, logits].log_softmax(dim=1),
            )
            kl = kl + (old_log_probs.exp() * (old_log_probs - new_log_probs)).sum(dim=1)
        return kl


def select(values: Tensor, index: Tensor) -> Tensor:
    """`values[row, index[row]]`. A mask, since the gradient of `gather` is not deterministic on a GPU."""
    chosen = index.unsqueeze(1) == torch.arange(values.shape[1], device=values.device)
    return torch.where(chosen if values.ndim == 2 else chosen[:, :, None], values, 0.0).sum(dim=1)


def squashed_gaussian(mean: Tensor, log_std: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """An action in (-1, 1) and its log density."""
    unbounded = mean + log_std.exp() * noise
    # log(1 - tanh(x)^2), in a form that stays finite for large x.
    log_det_jacobian = 2 * (math.log(2) - unbounded - functional.softplus(-2 * unbounded))
    return unbounded.tanh(), gaussian_log_prob(noise, log_std) - log_det_jacobian.sum(dim=1)


def gaussian_log_prob(noise: Tensor, log_std: Tensor) -> Tensor:
    return (-0.5 * noise.square() - log_std - _LOG_ROOT_TWO_PI).sum(dim=1)
