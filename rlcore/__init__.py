"""rldeck's reinforcement-learning library. It needs no server.

Only the names in `__all__` are public, here and in `rlcore.blocks`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rlcore.algorithms.common.config import AlgorithmConfig, DiscountedConfig, Preset
    from rlcore.algorithms.common.context import Context
    from rlcore.algorithms.common.protocols import Algorithm
    from rlcore.algorithms.extension.base import Extension, ExtensionConfig
    from rlcore.algorithms.extension.context import ExtensionContext
    from rlcore.algorithms.registry import register_algorithm
    from rlcore.core.errors import DatasetError, RLCoreError, SnapshotError, SpecError
    from rlcore.core.hyperparameters import hyperparameter
    from rlcore.core.protocols import Decision, Policy
    from rlcore.core.state import TrainingState
    from rlcore.data.sampler import Sampler
    from rlcore.envs.spaces import Spaces
    from rlcore.export.dataset import record
    from rlcore.export.policy import TrainedPolicy, load_policy
    from rlcore.training.evaluation import evaluate
    from rlcore.training.folder import train

    Parts = TrainingState
    setting = hyperparameter

__all__ = [
    "Algorithm",
    "AlgorithmConfig",
    "Context",
    "DatasetError",
    "Decision",
    "DiscountedConfig",
    "Extension",
    "ExtensionConfig",
    "ExtensionContext",
    "Parts",
    "Policy",
    "Preset",
    "RLCoreError",
    "Sampler",
    "SnapshotError",
    "Spaces",
    "SpecError",
    "TrainedPolicy",
    "TrainingState",
    "evaluate",
    "hyperparameter",
    "load_policy",
    "record",
    "register_algorithm",
    "setting",
    "train",
]

# Each loads on first use, so that torch loads only for a name that needs it.
_MODULES = {
    "core.errors": ("DatasetError", "RLCoreError", "SnapshotError", "SpecError"),
    "core.hyperparameters": ("hyperparameter",),
    "core.protocols": ("Decision", "Policy"),
    "core.state": ("TrainingState",),
    "envs.spaces": ("Spaces",),
    "data.sampler": ("Sampler",),
    "algorithms.common.config": ("AlgorithmConfig", "DiscountedConfig", "Preset"),
    "algorithms.common.context": ("Context",),
    "algorithms.common.protocols": ("Algorithm",),
    "algorithms.extension.base": ("Extension", "ExtensionConfig"),
    "algorithms.extension.context": ("ExtensionContext",),
    "algorithms.registry": ("register_algorithm",),
    "training.evaluation": ("evaluate",),
    "training.folder": ("train",),
    "export.dataset": ("record",),
    "export.policy": ("TrainedPolicy", "load_policy"),
}
_ALIASES = {"Parts": "TrainingState", "setting": "hyperparameter"}


def __getattr__(name: str) -> Any:
    name = _ALIASES.get(name, name)
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"rlcore.{module}"), name)
    raise AttributeError(f"module 'rlcore' has no attribute {name!r}")
