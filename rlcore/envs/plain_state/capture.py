"""Copies all the state that can be reached from some objects into a tree of nodes."""

import base64
import enum
import hashlib
import io
import json
import os
import pickle
import random
from collections import deque
from collections.abc import Iterable
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType, NoneType
from typing import Any

import gymnasium as gym
import numpy as np

from rlcore.envs.plain_state import members, nodes
from rlcore.envs.plain_state.nodes import Node

MAX_DEPTH = 60
MAX_NODES = 2_000_000
# A larger array, such as a market's history, is compared but not copied.
MAX_ARRAY_BYTES = 16 * 2**20
BYTES_PER_NODE = 1024

_ATOMS = (int, bool, NoneType)
_SHARED = (type, FunctionType, ModuleType)


class Capture:
    def __init__(self, roots: dict[str, Any]) -> None:
        self.objects: dict[str, Any] = {}
        """Each object that could have an alias, by its path."""
        self.opaque: dict[str, Any] = {}
        """The objects whose state cannot be read, by their paths."""
        self.has_simulator = False
        self.shared: set[str] = set()
        """The paths of classes, functions and modules, whose state all instances share."""
        self.classes: dict[str, type] = {}
        self.size = 0
        """In nodes, with an array counting by its bytes."""
        self._paths: dict[int, str] = {}
        self.roots = {name: root for name, root in roots.items() if not members.is_harmless(root)}
        for name, root in self.roots.items():
            self._paths[id(root)], self.objects[name] = name, root
        self.tree = {name: self._object(root, name, 0) for name, root in self.roots.items()}

    def _node(self, thing: Any, path: str, depth: int) -> Node:
        self.size += 1
        if type(thing) in _ATOMS:
            return thing
        if isinstance(thing, np.generic | enum.Enum | float | int | str | bytes | os.PathLike):
            if isinstance(thing, enum.Enum):
                self._label(type(thing))
            return _value(thing)
        if members.is_harmless(thing) and not members.is_wrapper(thing):
            return [nodes.IGNORED, "", None]
        if depth > MAX_DEPTH or self.size > MAX_NODES:
            return self._opaque(thing, path)
        if not isinstance(thing, tuple | frozenset):
            if (first := self._paths.setdefault(id(thing), path)) != path:
                return [nodes.ALIAS, first, None]
            self.objects[path] = thing
        return self._mutable(thing, path, depth + 1)

    def _mutable(self, thing: Any, path: str, depth: int) -> Node:
        if isinstance(thing, _SHARED):
            return self._object(thing, path, depth)
        label = self._label(type(thing))
        if isinstance(thing, list | tuple | deque):
            bound = f":{thing.maxlen}" if isinstance(thing, deque) and thing.maxlen is not None else ""
            return [nodes.SEQUENCE, label + bound, self._items(thing, path, depth)]
        if isinstance(thing, dict):
            keys = self._items(thing, f"{path}.keys()", depth)
            return [nodes.DICT, label, [keys, self._items(thing.values(), path, depth)]]
        if isinstance(thing, set | frozenset):
            return [nodes.SET, label, sorted(self._items(thing, path, depth), key=json.dumps)]
        if isinstance(thing, np.ndarray):
            return self._array(thing, path, depth)
        if isinstance(thing, members.torch_type("Tensor")):
            content = thing.detach().cpu()
            if content.dtype is members.torch_type("bfloat16") or content.is_sparse:
                return self._native(thing, path)
            return self._array(content.numpy(), path, depth, nodes.TENSOR)
        if (state := _generator_state(thing)) is not None:
            return [nodes.GENERATOR, label, Capture({})._node(state, path, depth)]
        return self._object(thing, path, depth)

    def _items(self, items: Iterable[Any], path: str, depth: int) -> list[Node]:
        found = [
            item
            if type(item) in _ATOMS or (type(item) is float and item == item)
            else self._node(item, f"{path}[{index}]", depth)
            for index, item in enumerate(items)
        ]
        self.size += len(found) // 8
        return found

    def _array(self, array: Any, path: str, depth: int, kind: str = nodes.ARRAY) -> Node:
        self.size += array.nbytes // BYTES_PER_NODE
        if array.dtype.hasobject:
            return [nodes.DIGEST, "ndarray", nodes.digest(self._items(array.flat, path, depth))]
        if array.nbytes > MAX_ARRAY_BYTES or array.dtype.names:
            content = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
            return [nodes.DIGEST, "ndarray", hashlib.sha256(content.data).hexdigest()]
        return nodes.from_array(array, kind)

    def _object(self, thing: Any, path: str, depth: int) -> Node:
        if (found := members.simulator_members(thing)) is not None:
            self.has_simulator = True
        elif (found := members.members_of(thing)) is None:
            return self._native(thing, path)
        elif isinstance(thing, _SHARED):
            self.shared.add(path)
        elif not members.is_pure_python(type(thing)) and (not depth or isinstance(thing, gym.Env)):
            self.opaque[path] = thing
        if not depth and members.is_wrapper(thing):
            # Each layer is a root of its own, unlike those of an environment that another one holds.
            found.pop("env", None)
        named = isinstance(thing, (*_SHARED, MethodType, BuiltinFunctionType))
        label = f"{type(thing).__name__} {thing.__name__}" if named else self._label(type(thing))
        content = {name: self._node(found[name], f"{path}.{name}", depth) for name in sorted(found)}
        return [nodes.OBJECT, label, content]

    def _native(self, thing: Any, path: str) -> Node:
        """An object of a compiled class. Its pickle is only hashed, and never stored."""
        try:
            if isinstance(thing, io.IOBase):
                content = b"" if thing.closed or thing.writable() else str(thing.tell()).encode()
            else:
                content = pickle.dumps(thing)
        except Exception:
            return self._opaque(thing, path)
        self.size += len(content) // BYTES_PER_NODE
        return [nodes.DIGEST, type(thing).__name__, hashlib.sha256(content).hexdigest()]

    def _opaque(self, thing: Any, path: str) -> Node:
        self.opaque[path] = thing
        return [nodes.OPAQUE, type(thing).__name__, None]

    def _label(self, cls: type) -> str:
        self.classes[cls.__qualname__] = cls
        return cls.__qualname__


def _value(value: Any) -> Node:
    if isinstance(value, enum.Enum):
        return [nodes.ENUM, type(value).__qualname__, value.name]
    if isinstance(value, str | os.PathLike):
        # Each attempt has a folder of its own, so a full path cannot be expected to stay.
        if (text := os.fspath(value)).startswith(os.sep):
            return [nodes.IGNORED, "", None]
        return str(text) if isinstance(value, str) else [nodes.DIGEST, "Path", str(text)]
    if isinstance(value, bytes):
        return [nodes.BYTES, "", base64.b64encode(value).decode()]
    if isinstance(value, np.generic):
        return nodes.from_array(np.asarray(value), nodes.SCALAR)
    return value if value == value else [nodes.NAN, "", None]


def _generator_state(thing: Any) -> Any:
    if isinstance(thing, np.random.Generator):
        return thing.bit_generator.state
    if isinstance(thing, np.random.RandomState):
        return thing.get_state(legacy=False)
    if isinstance(thing, random.Random) and not isinstance(thing, random.SystemRandom):
        return thing.getstate()
    return thing.get_state().numpy() if isinstance(thing, members.torch_type("Generator")) else None
