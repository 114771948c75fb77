"""A spec's `extensions`, in each of the ways that people write them."""

import re
from collections.abc import Mapping
from typing import Any

KEY = "extensions"


def short_name(name: str) -> str:
    """An extension's name in metrics and in dotted keys: `rnd`, or `curiosity` for my_ideas:Curiosity."""
    return name.rpartition(":")[2].strip().lower()


def listed(given: Any) -> Any:
    """With each entry as `{name, args}`. What fits no known form stays as it is, for validation to refuse."""
    if isinstance(given, str):
        given = re.findall(r"[^\s,]+", given)
    elif isinstance(given, Mapping):
        given = [given] if _is_spelled_out(given) else [{name: args} for name, args in given.items()]
    return list(map(_entry, given)) if isinstance(given, list | tuple) else given


def _is_spelled_out(entry: Mapping[Any, Any]) -> bool:
    return "name" in (str(key).strip().lower() for key in entry)


def _entry(given: Any) -> Any:
    if isinstance(given, str):
        return {"name": given}
    if isinstance(given, Mapping) and _is_spelled_out(given):
        return {str(key).strip().lower(): value for key, value in given.items()}
    if isinstance(given, Mapping) and len(given) == 1:
        ((name, args),) = given.items()
        return {"name": name, "args": args}
    return given


def entries(given: Any) -> list[dict[str, Any]]:
    """Those of a typed or stored spec that have a name."""
    found = found if isinstance(found := listed(given), list) else []
    return [entry for entry in found if isinstance(entry, dict) and isinstance(entry.get("name"), str)]


def args_by_short_name(given: Any) -> dict[str, Any]:
    return {short_name(entry["name"]): entry.get("args") or {} for entry in entries(given)}
