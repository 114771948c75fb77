"""Saves and restores all of an extension's attributes, with no help from it."""

from collections.abc import Callable
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any

import numpy as np
from torch import Tensor, nn

from rlcore.algorithms.common.context import Features
from rlcore.algorithms.extension.base import Extension, ExtensionConfig
from rlcore.algorithms.extension.context import ExtensionContext
from rlcore.core.protocols import State
from rlcore.envs.plain_state import nodes
from rlcore.envs.plain_state.capture import Capture
from rlcore.envs.plain_state.patch import patch

# They hold no state of the extension's.
_GIVEN = (ExtensionConfig, ExtensionContext, Features)


def _by_kind(extension: Extension) -> tuple[State, State, SimpleNamespace]:
    """Attributes with a `state_dict`; arrays, which may be of any size; and all the others."""
    own = {name: value for name, value in vars(extension).items() if not isinstance(value, _GIVEN)}
    stateful = {name: value for name, value in own.items() if hasattr(value, "load_state_dict")}
    arrays = {name: value for name, value in own.items() if _is_array(value)}
    plain = {name: value for name, value in own.items() if name not in stateful and name not in arrays}
    return stateful, arrays, SimpleNamespace(**plain)


def _is_array(value: object) -> bool:
    return isinstance(value, Tensor) or (isinstance(value, np.ndarray) and value.dtype.kind in "biuf")


def save(extension: Extension) -> State:
    stateful, arrays, plain = _by_kind(extension)
    return {
        "stateful": {name: part.state_dict() for name, part in stateful.items()},
        "arrays": arrays,
        "plain": nodes.pack(Capture({"self": plain}).tree),
    }


def restore(extension: Extension, saved: State, device: Any) -> list[str]:
    """Returns the paths of what did not come back as it was saved, or cannot be checked."""
    stateful, arrays, plain = _by_kind(extension)
    for name in stateful.keys() & saved["stateful"].keys():
        stateful[name].load_state_dict(saved["stateful"][name])
    for name in saved["arrays"].keys() & vars(plain).keys():
        delattr(plain, name)
    tree = nodes.unpack(saved["plain"])
    patch(Capture({"self": plain}), tree)
    restored = Capture({"self": plain})
    for name in _by_kind(extension)[2].__dict__.keys() | arrays.keys():
        delattr(extension, name)
    vars(extension).update(vars(plain))
    for name, value in saved["arrays"].items():
        setattr(extension, name, _in_place(arrays.get(name), value, device))
    missing = [f"self.{name}" for name in saved["stateful"].keys() - stateful.keys()]
    return [*missing, *(path for path, _ in nodes.differences(tree, restored.tree)), *restored.opaque]


def _in_place(live: Any, saved: Any, device: Any) -> Any:
    """Where that can be done, as an optimizer may hold it."""
    if isinstance(live, Tensor) and isinstance(saved, Tensor) and live.shape == saved.shape:
        live.detach().copy_(saved)
        return live
    return saved.to(device, copy=True) if isinstance(saved, Tensor) else saved.copy()


def modules(extension: Extension) -> nn.Module:
    return nn.ModuleList(value for value in vars(extension).values() if isinstance(value, nn.Module))


def changeable_reads(extension: Extension, function: Callable[..., Any]) -> list[str]:
    """The attributes that a function may read, and that compiling would mistake for constants."""
    names: set[str] = set()
    pending: list[Any] = [getattr(getattr(function, "func", function), "__code__", None)]
    while pending:
        if isinstance(code := pending.pop(), CodeType):
            members = [getattr(type(extension), name, None) for name in set(code.co_names) - names]
            methods = [getattr(member, "fget", member) for member in members]
            pending += [*code.co_consts, *(one.__code__ for one in methods if isinstance(one, FunctionType))]
            names.update(code.co_names)
    fixed = (*_GIVEN, nn.Module)
    return [name for name, value in vars(extension).items() if name in names and not isinstance(value, fixed)]
