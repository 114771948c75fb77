"""A run's config: its spec as flat keys, such as `params.gamma`, for filters, sorting and labels."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from rlcore.spec import extensions
from webapp.runs.models import ConfigValue

MAX_KEY_LENGTH = 200
SHOWN_OF_HASH = 12
# These name a run or can change while it lives, so they have columns of their own.
_NOT_CONFIG = frozenset({"name", "project", "seeds", "tags", "steps", "priority"})

Flat = dict[str, Any]


def flatten(spec: Mapping[str, Any]) -> Flat:
    config = {key: value for key, value in spec.items() if key not in _NOT_CONFIG}
    if config.get("code"):
        config["code"] = config["code"][:SHOWN_OF_HASH]
    if listed := extensions.entries(config.pop("extensions", None)):
        names = {"extensions": ", ".join(entry["name"] for entry in listed)}
        config |= names | {
            f"extensions.{name}": args for name, args in extensions.args_by_short_name(listed).items()
        }
    return dict(sorted(_leaves(config, ""), key=lambda leaf: leaf[0]))


def _leaves(mapping: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in mapping.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
        elif value is not None:
            yield f"{prefix}{key}"[:MAX_KEY_LENGTH], value


def as_text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        value = int(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)


def as_number(value: Any) -> float | None:
    return float(value) if type(value) in (int, float) and abs(value) < 1e308 else None


def register(spec: Mapping[str, Any]) -> str:
    """Stores the spec's config, unless an equal one is there, and gives its hash."""
    flat = flatten(spec)
    config_hash = hashlib.sha256(json.dumps(flat, sort_keys=True).encode()).hexdigest()[:32]
    rows = (
        ConfigValue(config_hash=config_hash, key=key, number=as_number(value), text=as_text(value))
        for key, value in flat.items()
    )
    ConfigValue.objects.bulk_create(rows, ignore_conflicts=True)
    return config_hash


def differing(flats: Iterable[Flat], *, count_absence: bool) -> list[str]:
    """The keys that do not have one value throughout. A key that some lack differs only if that counts."""
    values: dict[str, list[str]] = defaultdict(list)
    total = 0
    for flat in flats:
        total += 1
        for key, value in flat.items():
            values[key].append(as_text(value))
    keys = [
        key for key, seen in values.items() if len(set(seen)) > 1 or (count_absence and len(seen) < total)
    ]
    return sorted(keys, key=lambda key: ("." in key, not affects_learning(key), key))


def affects_learning(key: str) -> bool:
    """Whether runs that differ in this are different experiments, and not seeds of one."""
    return (
        key.partition(".")[0]
        in (
            "algorithm",
            "env",
            "params",
            "extensions",
            "frame_stack",
            "observe_task",
            "observe_state",
            "action_masks",
            "train_wrappers",
            "dataset",
            "start_from",
            "code",
            "command",
            "env_vars",
        )
        or key == "evaluation.deterministic"
        or changes_env(key)
    )


def changes_env(key: str) -> bool:
    """Whether runs that differ in this face different tasks. Stacking frames is part of a method."""
    return (
        key.partition(".")[0] in ("env_args", "wrappers", "atari_preprocessing", "returns")
        or key.startswith(("evaluation.tasks", "evaluation.env_args."))
        or key == "evaluation.env"
    )


def short(key: str) -> str:
    return key.removeprefix("params.").removeprefix("extensions.")
