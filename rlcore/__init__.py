"""rldeck's reinforcement-learning library. It needs no server. Only the names in `__all__` are public."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rlcore.agent import TrainedPolicy, evaluate, load_policy
    from rlcore.config import AlgorithmConfig, DiscountedConfig, Preset, setting
    from rlcore.context import Context
    from rlcore.datasets.playing import record
    from rlcore.envs.spaces import Spaces
    from rlcore.errors import DatasetError, RLCoreError, SnapshotError, SpecError
    from rlcore.folder import train
    from rlcore.protocols import Algorithm, Decision, Policy
    from rlcore.registry import register_algorithm
    from rlcore.sampler import Sampler
    from rlcore.state import Parts

__all__ = [
    "Algorithm",
    "AlgorithmConfig",
    "Context",
    "DatasetError",
    "Decision",
    "DiscountedConfig",
    "Parts",
    "Policy",
    "Preset",
    "RLCoreError",
    "Sampler",
    "SnapshotError",
    "Spaces",
    "SpecError",
    "TrainedPolicy",
    "evaluate",
    "load_policy",
    "record",
    "register_algorithm",
    "setting",
    "train",
]

# Lightest first: torch loads only for a name that needs it.
_HOMES = (
    "errors",
    "protocols",
    "registry",
    "config",
    "state",
    "envs.spaces",
    "sampler",
    "context",
    "agent",
    "folder",
    "datasets.playing",
)


def __getattr__(name: str) -> Any:
    if name in __all__:
        for home in _HOMES:
            if found := getattr(import_module(f"rlcore.{home}"), name, None):
                return found
    raise AttributeError(f"module 'rlcore' has no attribute {name!r}")
