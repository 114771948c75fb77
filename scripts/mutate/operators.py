"""Mutation operators for numerical code, which mutmut lacks: its own leave `torch.minimum` as it is."""

from collections.abc import Iterator
from typing import cast

import libcst as cst
from mutmut.mutation.mutators import mutation_operators

_PAIRS = [
    ("min", "max"),
    ("minimum", "maximum"),
    ("amin", "amax"),
    ("argmin", "argmax"),
    ("fmin", "fmax"),
    ("clamp_min", "clamp_max"),
    ("Min", "Max"),
    ("mean", "sum"),
    ("cumsum", "cumprod"),
    ("any", "all"),
    ("zeros", "ones"),
    ("zeros_like", "ones_like"),
    ("softmax", "log_softmax"),
    ("std", "var"),
    ("floor", "ceil"),
]
SWAPS = dict(_PAIRS) | {second: first for first, second in _PAIRS} | {"median": "mean", "Avg": "Max"}
# Each returns the shape of its input, so the mutant runs and only the numbers or the gradients differ.
DROPPABLE = {
    *("abs", "exp", "expm1", "log", "log1p", "sqrt", "square", "pow", "sign", "tanh", "sigmoid", "softplus"),
    *("relu", "clamp", "clamp_min", "clamp_max", "clip", "detach", "sort", "sorted", "flip", "masked_fill"),
}
LIBRARIES = {"torch", "np", "math", "F", "functional"}
# The first two put None in place of a value or drop a positional argument. Nearly all such mutants crash,
# so they would double the time and inflate the score. The others repeat "string.wrap".
UNUSED_MUTMUT_OPERATORS = {"assignment", "argument.removal", "string.lower", "string.upper"}


def _swapped(node: cst.Name) -> Iterator[cst.Name]:
    if node.value in SWAPS:
        yield node.with_changes(value=SWAPS[node.value])


def swap_function(node: cst.Call) -> Iterator[cst.CSTNode]:
    """`min(a, b)` becomes `max(a, b)`."""
    if isinstance(node.func, cst.Name):
        yield from (node.with_changes(func=name) for name in _swapped(node.func))


def swap_attribute(node: cst.Attribute) -> Iterator[cst.CSTNode]:
    """`torch.minimum` becomes `torch.maximum`, and `x.mean` becomes `x.sum`."""
    yield from (node.with_changes(attr=name) for name in _swapped(node.attr))


def swap_keyword(node: cst.Arg) -> Iterator[cst.CSTNode]:
    """`x.clamp(min=0)` becomes `x.clamp(max=0)`."""
    if node.keyword and node.keyword.value in ("min", "max"):
        yield from (node.with_changes(keyword=name) for name in _swapped(node.keyword))


def drop_call(node: cst.Call) -> Iterator[cst.CSTNode]:
    """`x.detach()` and `torch.exp(x)` become `x`."""
    match node.func:
        case cst.Attribute(attr=cst.Name(value=name)) | cst.Name(value=name) if name not in DROPPABLE:
            return
        case cst.Attribute(value=receiver) if getattr(receiver, "value", None) not in LIBRARIES:
            yield receiver
        case cst.Attribute() | cst.Name():
            yield node.args[0].value.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])


def drop_keyword(node: cst.Call) -> Iterator[cst.CSTNode]:
    """`x.sum(dim=1)` becomes `x.sum()`."""
    for dropped in node.args:
        if dropped.keyword:
            yield node.with_changes(args=[argument for argument in node.args if argument is not dropped])


def keep_gradients(node: cst.Attribute) -> Iterator[cst.CSTNode]:
    """`torch.no_grad` becomes `torch.enable_grad`."""
    if node.attr.value == "no_grad":
        yield node.with_changes(attr=cst.Name("enable_grad"))


def register() -> None:
    operators = cast(list[object], mutation_operators)
    operators[:] = [
        *(entry for entry in mutation_operators if entry[1] not in UNUSED_MUTMUT_OPERATORS),
        (cst.Call, "numeric.swap", swap_function),
        (cst.Attribute, "numeric.swap", swap_attribute),
        (cst.Arg, "numeric.swap", swap_keyword),
        (cst.Call, "numeric.drop", drop_call),
        (cst.Call, "numeric.keyword", drop_keyword),
        (cst.Attribute, "numeric.gradients", keep_gradients),
    ]
