"""Converts a script's hyperparameters to JSON values, even arrays, paths, classes and functions."""

import math
import re
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

MAX_DEPTH = 5
MAX_ITEMS = 1000
_MEMORY_ADDRESS = re.compile(r" at 0x[0-9a-f]+")


def to_jsonable(value: Any, depth: int = MAX_DEPTH) -> Any:
    try:
        return _convert(value.tolist() if hasattr(value, "tolist") else value, depth)
    except Exception:
        return type(value).__name__


def _convert(value: Any, depth: int) -> Any:
    if value is None or type(value) in (bool, int) or (type(value) is float and math.isfinite(value)):
        return value
    if isinstance(value, Mapping) and depth:
        return {
            _clean_text(key): to_jsonable(item, depth - 1) for key, item in islice(value.items(), MAX_ITEMS)
        }
    if isinstance(value, list | tuple | set | frozenset | range) and depth:
        items: Iterable[Any] = sorted(value, key=str) if isinstance(value, set | frozenset) else value
        return [to_jsonable(item, depth - 1) for item in islice(items, MAX_ITEMS)]
    # With its memory address, the same function would differ from seed to seed.
    return _clean_text(
        value if isinstance(value, str) else _MEMORY_ADDRESS.sub("", str(getattr(value, "__name__", value)))
    )


def _clean_text(value: object) -> str:
    return str(value).replace("\0", "").encode(errors="replace").decode()
