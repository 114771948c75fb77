"""The algorithms that a spec can name: the built-in ones, those that plugins register, and a user's own."""

import importlib
import pkgutil
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from types import MappingProxyType
from typing import Any, TypeVar

from rlcore.algorithms.common.config import AlgorithmConfig, with_defaults
from rlcore.algorithms.common.protocols import Algorithm
from rlcore.algorithms.presets import load_presets
from rlcore.core import references
from rlcore.core.errors import spec_error, suggestion
from rlcore.core.fields import validate
from rlcore.core.plugins import load_plugins
from rlcore.spec.experiment import ExperimentSpec

# The built-in ones by family, in the order in which they are offered.
FAMILIES = {
    "Policy gradient": (
        "ppo",
        "a2c",
        "vpg",
        "trpo",
        "tnpg",
        "acktr",
        "acer",
        "reps",
        "erwr",
        "recurrent-ppo",
    ),
    "Value-based": ("dqn", "dueling-dqn", "prioritized-dqn", "nfq", "c51", "rainbow", "qr-dqn", "iqn", "pqn"),
    "Off-policy actor-critic": (
        "sac",
        "td3",
        "ddpg",
        "discrete-sac",
        "redq",
        "droq",
        "tqc",
        "crossq",
        "drq-v2",
    ),
    "Evolution": ("cem", "cma-es"),
    "Multi-task": ("mt-ppo", "mt-trpo", "mtsac", "te-ppo"),
    "Meta-RL": ("maml-trpo", "maml-ppo", "maml-vpg", "rl2", "pearl"),
    "Imitation and offline RL": ("bc", "gail", "td3+bc", "cql", "iql"),
    "Safe RL": ("ppo-lagrangian",),
    "Multi-agent": ("ippo", "mappo"),
}
_BUILT_IN = [name for family in FAMILIES.values() for name in family]
# A plugin keeps any other name, since it may have had it first, and its stored runs go by it.
_RESERVED = ("ppo", "dqn", "sac")
# As other libraries spell them, in letters and digits alone.
_ALIASES = {
    "ppolstm": "recurrent-ppo",
    "reinforce": "vpg",
    "npg": "tnpg",
    "doubledqn": "dqn",
    "prioritiseddqn": "prioritized-dqn",
    "sacdiscrete": "discrete-sac",
    "maml": "maml-trpo",
    "rl\N{SUPERSCRIPT TWO}": "rl2",
    "rl^2": "rl2",
    "rl2ppo": "rl2",
    "td3bc": "td3+bc",
    "ppolag": "ppo-lagrangian",
}
_REPLAY_BUFFERS = {"her": "hindsight", "per": "prioritized"}
_MEMBERS = ("name", "summary", "Config", "spaces", "step_unit", "presets", "iterate", "policy")
_built_in: dict[str, type[Algorithm]] = {}
_plugins: dict[str, type[Algorithm]] = {}

AlgorithmClass = TypeVar("AlgorithmClass", bound=type[Any])


def register_algorithm(algorithm: AlgorithmClass) -> AlgorithmClass:
    """A class decorator that makes an algorithm available under its `name`."""
    if not re.fullmatch(r"[a-z0-9][a-z0-9+_-]*", algorithm.name):
        raise ValueError(f"An algorithm's name is lower case, with no spaces; {algorithm.name!r} is not.")
    built_in = algorithm.__module__.startswith("rlcore.algorithms.")
    known = _built_in if built_in else _plugins
    if (algorithm.name in _RESERVED and not built_in) or known.setdefault(
        algorithm.name, algorithm
    ) is not algorithm:
        raise ValueError(f"An algorithm named {algorithm.name} is already registered.")
    return algorithm


def register_variant(
    algorithm: Any, name: str, summary: str, defaults: Mapping[str, Any] = MappingProxyType({}), **flags: bool
) -> None:
    """The same algorithm under another name, with other defaults and presets."""
    # Under a name of its own, or it would take its parent's place in the OpenAPI document.
    config = with_defaults(algorithm.Config, f"{name.title().replace('-', '')}Config", **defaults)
    members = {"name": name, "summary": summary, "presets": load_presets(name), "variant_of": algorithm.name}
    members |= {"Config": config, "__module__": algorithm.__module__, **flags}
    members |= {"variant_defaults": dict(defaults), "variant_flags": flags}
    register_algorithm(type(algorithm.__name__, (algorithm,), members))


@cache
def _load_built_in() -> None:
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        importlib.import_module(f"rlcore.algorithms.{module.name}")


def algorithms() -> list[type[Algorithm]]:
    _load_built_in()
    load_plugins()
    return list(({name: _built_in[name] for name in _BUILT_IN} | _plugins).values())


def find_algorithm(name: str) -> type[Algorithm]:
    """In any letter case, and with or without its hyphens."""
    if references.is_reference(name):
        return _load_user_algorithm(name.strip())
    known = {algorithm.name: algorithm for algorithm in algorithms()}
    if algorithm := known.get(name.strip().lower()):
        return algorithm
    spellings = _ALIASES | {_canonical(known_name): known_name for known_name in known}
    if _canonical(name) in spellings:
        return known[spellings[_canonical(name)]]
    if kind := _REPLAY_BUFFERS.get(_canonical(name)):
        raise spec_error(
            "algorithm", f"{name} is a replay buffer. Use dqn, ddpg, td3 or sac with params.replay: {kind}."
        )
    if _canonical(name) == "rlpd":
        raise spec_error("algorithm", "For RLPD, use redq or sac with a dataset and params.layer_norm: true.")
    raise spec_error("algorithm", f"Unknown algorithm {name!r}. {suggestion(name, known)}")


def _canonical(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.lower())


def config_of(spec: ExperimentSpec) -> AlgorithmConfig:
    """Of a resolved spec, which may be older than some of its algorithm's hyperparameters."""
    config = find_algorithm(spec.algorithm).Config
    return validate(config, {**config.assumed_when_absent, **spec.params}, "params")


def _load_user_algorithm(reference: str) -> type[Algorithm]:
    algorithm: type[Algorithm] = references.load(reference, "algorithm")
    if missing := [member for member in _MEMBERS if not hasattr(algorithm, member)]:
        raise spec_error("algorithm", f"{reference} is no rlcore.Algorithm: it lacks {', '.join(missing)}.")
    if not (isinstance(algorithm.Config, type) and issubclass(algorithm.Config, AlgorithmConfig)):
        raise spec_error("algorithm", f"The Config of {reference} must derive from rlcore.AlgorithmConfig.")
    return algorithm
