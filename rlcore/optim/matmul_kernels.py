"""Picks a CPU kernel for each matmul of a compiled step.

By shape and CPU, never by timing, so that a resumed run picks the same.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

# Multiplications from which oneDNN's faster kernel repays its 20 microseconds of setting up.
LARGE = 2**22
# MKL is several times slower on a long matmul whose result has so few columns than on its transpose.
THIN, LONG = 8, 128
# A sum of so few products is computed within the loop that reads it, as is the gradient below a small head.
FEW_TERMS = 2


def cpu_vendor() -> str:
    return str(torch.cpu.get_capabilities().get("cpu_name", "")).partition(" ")[0]


def decompositions() -> dict[Any, Callable[..., Tensor]]:
    """A decomposition table for `make_fx`."""
    if not torch.backends.mkl.is_available():
        return {}
    aten = torch.ops.aten
    return {aten.mm.default: _mm, aten.addmm.default: _addmm, aten.bmm.default: _bmm}


def _mm(left: Tensor, right: Tensor) -> Any:
    if _suits_onednn(left, right):
        return _onednn(left, right, None)
    if 0 < len(right) <= FEW_TERMS and right.is_contiguous():
        return sum(
            (left[:, term, None] * right[term] for term in range(1, len(right))), left[:, :1] * right[0]
        )
    if 1 < right.shape[1] <= THIN < len(left) and len(right) >= LONG and right.is_contiguous():
        return torch.mm(right.t(), left.t()).t().contiguous()
    return NotImplemented


def _addmm(bias: Tensor, left: Tensor, right: Tensor, **scales: float) -> Any:
    if not scales and bias.shape == right.shape[1:] and _suits_onednn(left, right):
        return _onednn(left, right, bias)
    # The bias is then added in the activation's loop, and not copied to the result beforehand.
    return NotImplemented if scales else torch.mm(left, right) + bias


def _bmm(lefts: Tensor, rights: Tensor) -> Any:
    if _suits_onednn(lefts[0], rights[0]):
        return torch.stack([_onednn(left, right, None) for left, right in zip(lefts, rights, strict=True)])
    return NotImplemented


def _suits_onednn(left: Tensor, right: Tensor) -> bool:
    # MKL leaves AVX-512 unused on AMD's CPUs, which halves its speed.
    underused = cpu_vendor() == "AMD" and torch.backends.cpu.get_cpu_capability() == "AVX512"
    large = left.numel() * right.shape[1] >= LARGE and min(*left.shape, *right.shape) > THIN
    return underused and large and left.dtype == torch.float32


def _onednn(left: Tensor, right: Tensor, bias: Tensor | None) -> Any:
    return torch.ops.rldeck.linear(left.contiguous(), right.t(), bias)


def _linear(rows: Tensor, weight: Tensor, bias: Tensor | None) -> Any:
    return torch.ops.mkldnn._linear_pointwise.default(rows, weight, bias, "none", [], "")


# Under a name of our own, since Inductor takes oneDNN's operator only for weights that never change.
torch.library.define("rldeck::linear", "(Tensor rows, Tensor weight, Tensor? bias) -> Tensor")
torch.library.impl("rldeck::linear", "cpu", _linear)
torch.library.register_fake("rldeck::linear", lambda rows, weight, _: rows.new_empty(len(rows), len(weight)))
