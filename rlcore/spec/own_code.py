"""Tells which specs would run a user's own code on a worker, or read files there."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from rlcore.core.references import PRESET_WRAPPERS, is_envpool, is_reference
from rlcore.spec import extensions

_FILE_KEY = re.compile(r"file|path|folder|dir($|s$|_|ector)|xml|ur[il]$", re.IGNORECASE)
_FILE_NAME = re.compile(r"[/\\]|^~|^\.+$|\.[^\W\d]\w*$")


def lowercase_keys(data: Mapping[str, Any]) -> dict[str, Any]:
    """A spec as typed, with its keys in lower case. Validation refuses one that has a key twice."""
    return {str(key).strip().lower(): value for key, value in data.items() if value is not None}


def is_script(data: Mapping[str, Any]) -> bool:
    return "command" in lowercase_keys(data)


def field_with_code(data: Mapping[str, Any]) -> str | None:
    """The field that makes this spec run a user's code, if one does."""
    given = lowercase_keys(data)
    fields = [
        *(name for name in ("command", "code") if given.get(name)),
        *(name for name in ("wrappers", "train_wrappers") if not _only_preset_wrappers(given.get(name))),
        *(field for field, _ in agent_code(given)),
        *(name for name, env in _envs(given).items() if _is_own_env(env)),
    ]
    return next(iter(fields), None)


def agent_code(data: Mapping[str, Any]) -> tuple[tuple[str, str], ...]:
    """Each field that names a user's algorithm, encoder, optimizer or extension, with that name."""
    given = lowercase_keys(data)
    named = [
        ("algorithm", given.get("algorithm")),
        *((f"params.{key}", _section(given, "params").get(key)) for key in ("encoder", "optimizer")),
        *(("extensions", entry["name"]) for entry in extensions.entries(given.get("extensions"))),
    ]
    return tuple((field, str(name)) for field, name in named if is_reference(name))


def policy_needs_code(data: Mapping[str, Any]) -> bool:
    return any(field in ("algorithm", "params.encoder") for field, _ in agent_code(data))


def needs_worker_to_validate(data: Mapping[str, Any]) -> bool:
    """For a user's code, and for EnvPool, where a bad argument can end the process that makes it."""
    return bool(field_with_code(data)) or any(map(is_envpool, _envs(lowercase_keys(data)).values()))


def _envs(given: Mapping[str, Any]) -> dict[str, Any]:
    return {"env": given.get("env"), "evaluation.env": _section(given, "evaluation").get("env")}


def _is_own_env(env: object) -> bool:
    return is_reference(env) and not is_envpool(env)


def _only_preset_wrappers(wrappers: Any) -> bool:
    harmless = [*PRESET_WRAPPERS, *({"name": name, "args": {}} for name in PRESET_WRAPPERS)]
    listed = wrappers if isinstance(wrappers, list | tuple) else [wrappers] if wrappers else []
    return all(wrapper in harmless for wrapper in listed)


def _section(given: Mapping[str, Any], name: str) -> dict[str, Any]:
    return lowercase_keys(section) if isinstance(section := given.get(name), Mapping) else {}


def names_files(data: Mapping[str, Any]) -> bool:
    """Whether `env_args` look as if they do. It errs towards yes."""
    given = lowercase_keys(data)
    return any(
        _FILE_KEY.search(key) or _FILE_NAME.search(text.strip())
        for key, text in _texts("", [given.get("env_args"), _section(given, "evaluation").get("env_args")])
    )


def _texts(key: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, dict):
        for name, item in value.items():
            yield "", str(name)
            yield from _texts(f"{key} {name}", item)
    elif isinstance(value, list):
        for item in value:
            yield from _texts(key, item)
