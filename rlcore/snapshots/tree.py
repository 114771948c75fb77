"""Splits nested state into strict JSON and named arrays, and joins the two again."""

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from rlcore.core.protocols import Array


def split(value: Any, path: str, arrays: dict[str, Array]) -> Any:
    """`value` as JSON. Its arrays and tensors go into `arrays`, named by their path."""
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        return {"$tensor": _put(value.detach().cpu().numpy(), path, arrays)}
    if isinstance(value, np.ndarray):
        return {"$array": _put(value, path, arrays)}
    if isinstance(value, np.generic):
        return {"$scalar": _put(np.asarray(value), path, arrays)}
    if isinstance(value, dict):
        items = {key: split(item, f"{path}.{key}".lstrip("."), arrays) for key, item in value.items()}
        if all(isinstance(key, str) and not key.startswith("$") for key in items):
            return items
        return {"$pairs": [[split(key, path, arrays), item] for key, item in items.items()]}
    if isinstance(value, list | tuple):
        parts = [split(item, f"{path}.{index}", arrays) for index, item in enumerate(value)]
        return parts if isinstance(value, list) else {"$tuple": parts}
    if isinstance(value, float) and not math.isfinite(value):
        return {"$float": str(value)}
    if value is None or isinstance(value, int | float | str):
        return value
    raise TypeError(f"{path} is a {type(value).__name__}. State holds only tensors, arrays and plain values.")


def _put(array: Array, path: str, arrays: dict[str, Array]) -> str:
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{path} is an array of {array.dtype}. Arrays in state hold only numbers and flags.")
    while path in arrays:
        path += "'"
    arrays[path] = array
    return path


def join(tree: Any, array_named: Callable[[str], Array]) -> Any:
    match tree:
        case {"$array": name}:
            return array_named(name)
        case {"$scalar": name}:
            return array_named(name)[()]
        case {"$tensor": name}:
            import torch

            return torch.from_numpy(array_named(name))
        case {"$float": text}:
            return float(text)
        case {"$tuple": parts}:
            return tuple(join(parts, array_named))
        case {"$pairs": pairs}:
            return dict(join(pairs, array_named))
        case dict():
            return {key: join(item, array_named) for key, item in tree.items()}
        case list():
            return [join(item, array_named) for item in tree]
    return tree
