"""Changes live objects until they hold a saved tree's plain state. What it cannot change, it leaves.

It calls no constructor of a user's, and makes instances only of classes that the objects already hold.
"""

import base64
import enum
import math
import os
import random
import sys
from collections import Counter, OrderedDict, deque
from contextlib import suppress
from typing import Any

import numpy as np

from rlcore.envs.plain_state import members, nodes
from rlcore.envs.plain_state.capture import Capture
from rlcore.envs.plain_state.nodes import Node, Tree

_CONTAINERS = {cls.__name__: cls for cls in (list, tuple, deque, set, frozenset, dict, OrderedDict, Counter)}
_BIT_GENERATORS = ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")
_ABSENT = [nodes.NAN, "absent", None]


class _CannotBuild(Exception):
    pass


def patch(now: Capture, saved: Tree) -> None:
    patcher = _Patcher(now)
    for name, root in now.roots.items():
        if nodes.same_class(saved.get(name), now.tree[name]):
            patcher.patch_members(root, saved[name][2], now.tree[name][2], name)


class _Patcher:
    def __init__(self, now: Capture) -> None:
        self._objects, self._classes = dict(now.objects), _CONTAINERS | now.classes

    def patch_members(self, thing: Any, saved: Tree, now: Tree, path: str) -> None:
        live = members.simulator_members(thing) or members.members_of(thing) or {}
        for name in now.keys() - saved.keys():
            if _is_plain(now[name]):
                members.delete_member(thing, name)
        for name, node in saved.items():
            with suppress(_CannotBuild):
                value = self._patched(live.get(name), node, now.get(name, _ABSENT), f"{path}.{name}")
                if name not in live or value is not live[name]:
                    members.set_member(thing, name, value)

    def _patched(self, live: Any, saved: Node, now: Node, path: str) -> Any:
        """`live`, changed in place where that can be done, since others may refer to it. Else a new value."""
        kind = nodes.kind(saved)
        if kind == nodes.ALIAS and saved[1] in self._objects and (saved == now or _is_plain(now)):
            return self._objects[saved[1]]
        if saved == now:
            return live
        if kind is not None and kind == nodes.kind(now) and saved[1] == now[1]:
            if kind == nodes.OBJECT:
                self.patch_members(live, saved[2], now[2], path)
                return live
            if self._refill(live, saved, now, path):
                return live
        # Dropping a simulator's handle would leave the environment broken.
        if not _is_plain(now):
            raise _CannotBuild
        return self._built(saved, path)

    def _refill(self, live: Any, saved: Node, now: Node, path: str) -> bool:
        match saved[0]:
            case nodes.ARRAY if live.flags.writeable and saved[2][0] == now[2][0]:
                live[...] = nodes.to_array(saved)
            case nodes.TENSOR if saved[2][0] == now[2][0]:
                live.detach().copy_(sys.modules["torch"].from_numpy(nodes.to_array(saved)))
            case nodes.GENERATOR:
                _set_generator(live, self._built(saved[2], f"{path}.state"))
            case nodes.SEQUENCE if not isinstance(live, tuple):
                items = self._items(list(live), saved[2], now[2], path)
                live.clear()
                live.extend(items)
            case nodes.SEQUENCE:
                # A tuple cannot change, but its arrays and objects can.
                items = self._items(list(live), saved[2], now[2], path)
                return len(items) == len(live) and all(
                    new is old for new, old in zip(items, live, strict=True)
                )
            case nodes.DICT:
                keys = self._items(list(live), saved[2][0], now[2][0], f"{path}.keys()")
                values = self._items(list(live.values()), saved[2][1], now[2][1], path)
                live.clear()
                for key, value in zip(keys, values, strict=True):
                    live[key] = value
            case nodes.SET if isinstance(live, set):
                items = self._items([], saved[2], [], path)
                live.clear()
                live.update(items)
            case _:
                return False
        return True

    def _items(self, live: list[Any], saved: list[Node], now: list[Node], path: str) -> list[Any]:
        if not all(map(_is_plain, now[len(saved) :])):
            raise _CannotBuild
        return [
            self._patched(live[index], node, now[index], f"{path}[{index}]")
            if index < len(now)
            else self._built(node, f"{path}[{index}]")
            for index, node in enumerate(saved)
        ]

    def _built(self, node: Node, path: str) -> Any:
        if nodes.kind(node) is None:
            # A snapshot may come from anyone, and must not point an environment at a file.
            if isinstance(node, str) and (node.startswith(os.sep) or f"..{os.sep}" in node):
                raise _CannotBuild
            return node
        self._objects[path] = value = self._build(node[0], node[1], node[2], path)
        return value

    def _build(self, kind: str, label: str, content: Any, path: str) -> Any:
        match kind:
            case nodes.ALIAS if label in self._objects:
                return self._objects[label]
            case nodes.NAN:
                return math.nan
            case nodes.BYTES:
                return base64.b64decode(content)
            case nodes.ARRAY | nodes.SCALAR:
                array = nodes.to_array([kind, label, content])
                return array if kind == nodes.ARRAY else array[()]
            case nodes.TENSOR if "torch" in sys.modules:
                return sys.modules["torch"].from_numpy(nodes.to_array([kind, label, content]))
            case nodes.GENERATOR:
                return _new_generator(label, self._built(content, path))
            case nodes.ENUM if (
                issubclass(cls := self._class(label), enum.Enum) and content in cls.__members__
            ):
                return cls[content]
            case nodes.SEQUENCE | nodes.SET | nodes.DICT:
                return self._container(kind, label, content, path)
            case nodes.OBJECT if members.is_captured_whole(cls := self._class(label)):
                self._objects[path] = instance = object.__new__(cls)
                for name in filter(members.CLASS.__ne__, content):
                    members.set_member(instance, name, self._built(content[name], f"{path}.{name}"))
                return instance
        raise _CannotBuild

    def _container(self, kind: str, label: str, content: Any, path: str) -> Any:
        name, _, bound = label.partition(":")
        cls = self._class(name)
        if kind == nodes.DICT and name in _CONTAINERS:
            keys, values = (
                self._items([], content[0], [], f"{path}.keys()"),
                self._items([], content[1], [], path),
            )
            return cls(dict(zip(keys, values, strict=True)))
        if kind != nodes.DICT and issubclass(cls, tuple):
            return tuple.__new__(cls, self._items([], content, [], path))
        if kind != nodes.DICT and name in _CONTAINERS:
            return cls(self._items([], content, [], path), *([int(bound)] if bound else []))
        raise _CannotBuild

    def _class(self, label: str) -> Any:
        if label not in self._classes:
            raise _CannotBuild
        return self._classes[label]


def _is_plain(node: Node) -> bool:
    match node:
        case [nodes.OBJECT, _, content]:
            return all(map(_is_plain, content.values()))
        case [nodes.SEQUENCE | nodes.SET, _, items] | [nodes.DICT, _, [_, items]]:
            return all(map(_is_plain, items))
    return nodes.kind(node) not in (nodes.OPAQUE, nodes.DIGEST)


def _set_generator(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif isinstance(generator, np.random.RandomState):
        generator.set_state(state)
    elif isinstance(generator, random.Random):
        generator.setstate(state)
    else:
        generator.set_state(sys.modules["torch"].from_numpy(state))


def _new_generator(label: str, state: Any) -> Any:
    generator: Any
    if label == "Random":
        generator = random.Random()
    elif isinstance(state, dict) and state["bit_generator"] in _BIT_GENERATORS:
        cls = np.random.RandomState if label == "RandomState" else np.random.Generator
        generator = cls(getattr(np.random, state["bit_generator"])())
    elif isinstance(state, np.ndarray) and "torch" in sys.modules:
        generator = sys.modules["torch"].Generator()
    else:
        raise _CannotBuild
    _set_generator(generator, state)
    return generator
