"""Captured state as a JSON tree. A node is a number, a flag, text, None or `[kind, label, content]`."""

import base64
import hashlib
import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from rlcore.core.protocols import Array

Node = Any
Tree = dict[str, Node]

OBJECT = "object"
"""Its content maps the names of attributes to nodes."""
SEQUENCE, SET = "sequence", "set"
DICT = "dict"
"""Its content is the keys, and then the values."""
ARRAY, SCALAR, TENSOR, BYTES, NAN, ENUM = "array", "scalar", "tensor", "bytes", "nan", "enum"
GENERATOR = "generator"
ALIAS = "alias"
"""The same object as the one at an earlier path."""
DIGEST = "digest"
"""A value that can be compared, but not restored."""
OPAQUE = "opaque"
"""A value that can be neither compared nor restored."""
IGNORED = "ignored"
UNCHANGED = "unchanged"
"""A value that is still as the constructor left it. Only its digest is kept."""


def kind(node: Node) -> str | None:
    return str(node[0]) if isinstance(node, list) else None


def members(node: Node) -> dict[str, Node]:
    return dict(node[2]) if kind(node) == OBJECT else {}


def same_class(one: Node, other: Node) -> bool:
    return kind(one) == OBJECT == kind(other) and bool(one[1] == other[1])


def from_array(array: Array, node_kind: str = ARRAY) -> Node:
    return [node_kind, array.dtype.str, [list(array.shape), base64.b64encode(array.tobytes()).decode()]]


def to_array(node: Node) -> Array:
    shape, content = node[2]
    return np.frombuffer(base64.b64decode(content), node[1]).reshape(shape).copy()


def digest(node: Node) -> str:
    return hashlib.sha256(json.dumps(node).encode()).hexdigest()[:16]


def pack(tree: Tree) -> Array:
    """As one array, so that a snapshot's manifest stays small."""
    return np.frombuffer(json.dumps(tree).encode(), np.uint8)


def unpack(packed: Array) -> Tree:
    return dict(json.loads(packed.tobytes()))


def changes(tree: Tree, initial: Tree) -> Tree:
    """`tree`, with a digest in place of each attribute that is as in `initial`."""
    result = {}
    for name, node in tree.items():
        if same_class(node, initial.get(name)):
            result[name] = [OBJECT, node[1], changes(node[2], initial[name][2])]
        elif name in initial and node == initial[name] and not _is_always_kept(node):
            result[name] = [UNCHANGED, "", digest(node)]
        else:
            result[name] = node
    return result


def _is_always_kept(node: Node) -> bool:
    """A generator with no seed differs in each instance, though nothing may have drawn from it yet."""
    return kind(node) in (ALIAS, OPAQUE, IGNORED) or f'["{GENERATOR}", ' in json.dumps(node)


def with_initial(saved: Tree, initial: Tree) -> Tree:
    """Undoes `changes`, with another instance's `initial`. So a process id or a port is never overwritten."""
    result: Tree = {}
    for name, node in saved.items():
        if same_class(node, initial.get(name)):
            result[name] = [OBJECT, node[1], with_initial(node[2], initial[name][2])]
        else:
            result[name] = initial.get(name, node) if kind(node) == UNCHANGED else node
    return result


def differences(saved: Tree, now: Tree, prefix: str = "") -> Iterator[tuple[str, Node]]:
    """The path and the saved node of each attribute that differs. `saved` may come from `changes`."""
    for name in saved | now:
        node: Node = saved.get(name)
        path = prefix + name
        if name not in saved or name not in now:
            yield path, node
        elif same_class(node, now[name]):
            yield from differences(node[2], now[name][2], f"{path}.")
        elif node[2] != digest(now[name]) if kind(node) == UNCHANGED else node != now[name]:
            yield path, node
