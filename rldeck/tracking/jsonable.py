"""Converts a script's hyperparameters to JSON values, even arrays, paths, classes and functions."""

import argparse
import dataclasses
import math
import re
from collections.abc import Iterable, Mapping, Sequence, Set
from itertools import islice
from types import SimpleNamespace
from typing import Any

MAX_DEPTH = 10
MAX_ITEMS = 1000
_MEMORY_ADDRESS = re.compile(r" at 0x[0-9a-f]+")


def as_mapping(config: Any) -> Mapping[Any, Any] | None:
    """The fields of a mapping, a dataclass, a namespace, or a config object of one of the usual libraries."""
    if isinstance(config, Mapping):
        return config
    if isinstance(config, type):
        return None
    if dataclasses.is_dataclass(config):
        return {field.name: getattr(config, field.name, None) for field in dataclasses.fields(config)}
    if isinstance(config, argparse.Namespace | SimpleNamespace):
        return vars(config)
    # Those of named tuples, pydantic and ml_collections.
    for name in ("_asdict", "model_dump", "to_dict"):
        if callable(getattr(type(config), name, None)):
            return fields if isinstance(fields := getattr(config, name)(), Mapping) else None
    return None


def overridden(config: Any, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """A plain dict's values are replaced whole. A nested config object is overridden key by key."""
    fields = dict(as_mapping(config) or {})
    for name, value in overrides.items():
        is_nested = isinstance(value, dict) and type(config) is not dict and as_mapping(fields.get(name))
        fields[name] = overridden(fields[name], value) if is_nested else value
    return fields


def to_jsonable(value: Any, depth: int = MAX_DEPTH) -> Any:
    try:
        return _convert(value.tolist() if hasattr(value, "tolist") else value, depth)
    except Exception:
        return type(value).__name__


def _convert(value: Any, depth: int) -> Any:
    if value is None or type(value) in (bool, int) or (type(value) is float and math.isfinite(value)):
        return value
    if depth and (fields := as_mapping(value)) is not None:
        return {clean_text(key): to_jsonable(fields[key], depth - 1) for key in islice(fields, MAX_ITEMS)}
    if isinstance(value, Sequence | Set) and not isinstance(value, str | bytes) and depth:
        items: Iterable[Any] = sorted(value, key=str) if isinstance(value, Set) else value
        return [to_jsonable(item, depth - 1) for item in islice(items, MAX_ITEMS)]
    # With its memory address, the same function would differ from seed to seed.
    return clean_text(
        value if isinstance(value, str) else _MEMORY_ADDRESS.sub("", str(getattr(value, "__name__", value)))
    )


def clean_text(value: object) -> str:
    return str(value).replace("\0", "").encode(errors="replace").decode()
