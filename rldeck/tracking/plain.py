"""A script's settings as JSON. They may hold arrays, paths, classes, or anything else."""

import math
import re
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

MAX_DEPTH = 5
MAX_ITEMS = 1000
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")


def plain(value: Any, depth: int = MAX_DEPTH) -> Any:
    try:
        return _converted(value.tolist() if hasattr(value, "tolist") else value, depth)
    except Exception:
        return type(value).__name__


def _converted(value: Any, depth: int) -> Any:
    if value is None or type(value) in (bool, int) or (type(value) is float and math.isfinite(value)):
        return value
    if isinstance(value, Mapping) and depth:
        return {_text(key): plain(own, depth - 1) for key, own in islice(value.items(), MAX_ITEMS)}
    if isinstance(value, list | tuple | set | frozenset | range) and depth:
        items: Iterable[Any] = sorted(value, key=str) if isinstance(value, set | frozenset) else value
        return [plain(own, depth - 1) for own in islice(items, MAX_ITEMS)]
    # With its address, the same function would differ from seed to seed.
    return _text(
        value if isinstance(value, str) else _ADDRESS.sub("", str(getattr(value, "__name__", value)))
    )


def _text(value: object) -> str:
    return str(value).replace("\0", "").encode(errors="replace").decode()
