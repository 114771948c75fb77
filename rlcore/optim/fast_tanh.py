"""tanh as a ratio of polynomials, which a compiled step computes several times as fast as through exp."""

from typing import Any

import torch
from torch import Tensor

# A minimax fit of the relative error. In float32 it is within 5e-7 of tanh, and never above 1.
LIMIT = 7.9
NUMERATOR = (1.15779738e-05, 0.00296515089, 0.129389829, 1.0)
DENOMINATOR = (2.50650119e-07, 0.000240646358, 0.0238738028, 0.462722446, 1.0)


def fast_tanh(values: Tensor) -> Any:
    """A decomposition for `make_fx`."""
    if values.dtype != torch.float32:
        return NotImplemented
    clamped = values.clamp(-LIMIT, LIMIT)
    square = clamped * clamped
    return clamped * _polynomial(NUMERATOR, square) / _polynomial(DENOMINATOR, square)


def _polynomial(coefficients: tuple[float, ...], values: Tensor) -> Tensor:
    result = coefficients[0] * values + coefficients[1]
    for coefficient in coefficients[2:]:
        result = result * values + coefficient
    return result
