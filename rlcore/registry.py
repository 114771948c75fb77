"""The algorithms that a spec can name: the built-in ones, those that plugins register, and a user's own."""

import importlib
import os
import re
import sys
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from rlcore import references
from rlcore.config import AlgorithmConfig
from rlcore.errors import refusal, suggestion
from rlcore.protocols import Algorithm

_BUILT_IN = ("ppo", "dqn", "sac")
_MEMBERS = (
    *("name", "summary", "Config", "spaces", "step_unit", "presets"),
    *("iterate", "policy", "state_dict", "load_state_dict"),
)
_algorithms: dict[str, type[Algorithm]] = {}

AlgorithmClass = TypeVar("AlgorithmClass", bound=type[Any])


def register_algorithm(algorithm: AlgorithmClass) -> AlgorithmClass:
    """A class decorator that makes an algorithm available under its `name`."""
    if not re.fullmatch(r"[a-z0-9][a-z0-9+_-]*", algorithm.name):
        raise ValueError(f"An algorithm's name is lower case, with no spaces; {algorithm.name!r} is not.")
    if _algorithms.setdefault(algorithm.name, algorithm) is not algorithm:
        raise ValueError(f"An algorithm named {algorithm.name} is already registered.")
    return algorithm


@cache
def load_plugins() -> None:
    for module in filter(None, map(str.strip, os.environ.get("RLDECK_PLUGINS", "").split(","))):
        # Last, so that a file there cannot shadow an installed package.
        if str(Path.cwd()) not in sys.path:
            sys.path.append(str(Path.cwd()))
        try:
            importlib.import_module(module)
        except ImportError as error:
            raise refusal("", f"RLDECK_PLUGINS names {module}, which cannot be imported: {error}.") from error


def algorithms() -> list[type[Algorithm]]:
    for name in _BUILT_IN:
        importlib.import_module(f"rlcore.algorithms.{name}")
    load_plugins()
    return [_algorithms[name] for name in dict.fromkeys([*_BUILT_IN, *_algorithms])]


def find_algorithm(name: str) -> type[Algorithm]:
    if references.is_reference(name):
        return _own_algorithm(name.strip())
    known = {algorithm.name: algorithm for algorithm in algorithms()}
    if algorithm := known.get(name.strip().lower()):
        return algorithm
    raise refusal("algorithm", f"Unknown algorithm {name!r}. {suggestion(name, known)}")


def _own_algorithm(reference: str) -> type[Algorithm]:
    algorithm: type[Algorithm] = references.load(reference, "algorithm")
    if missing := [member for member in _MEMBERS if not hasattr(algorithm, member)]:
        raise refusal("algorithm", f"{reference} is no rlcore.Algorithm: it lacks {', '.join(missing)}.")
    if not (isinstance(algorithm.Config, type) and issubclass(algorithm.Config, AlgorithmConfig)):
        raise refusal("algorithm", f"The Config of {reference} must derive from rlcore.AlgorithmConfig.")
    return algorithm
