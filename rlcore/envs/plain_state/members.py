"""Where an object keeps its state: in attributes, in its class, in closures, in globals or in a simulator."""

import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, lru_cache, partial
from types import (
    BuiltinFunctionType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, TypeVar

import gymnasium as gym
import numpy as np

from rlcore.core.own_modules import is_own

CLASS = "__class__"
Result = TypeVar("Result")

# They display, log or cache. Each is the start of a class's full name.
_HARMLESS = (
    *("logging.", "_thread.", "threading.", "weakref.", "functools._lru_cache_wrapper", "tempfile."),
    *(
        "pygame.surface.",
        "pygame.time.",
        "pygame.font.",
        "pygame.freetype.",
        "matplotlib.",
        "tqdm.",
        "builtins.module",
    ),
    *("gymnasium.envs.registration.", "gymnasium.envs.mujoco.mujoco_rendering.", "mujoco.renderer."),
    "gymnasium.wrappers.common.RecordEpisodeStatistics",
    "gymnasium.wrappers.vector.common.RecordEpisodeStatistics",
    "stable_baselines3.common.monitor.Monitor",
    "rlcore.envs.rewards.OwnReward",
    "rldeck.tracking.tracker.Tracker",
)
# Gymnasium's notes on how an environment was made.
_NOT_STATE = frozenset(
    ["spec", "_cached_spec", "metadata", "_metadata", "_saved_kwargs", "_ezpickle_args", "_ezpickle_kwargs"]
)
# What MuJoCo integrates, and the parts of a model that tasks and domain randomization change.
_MUJOCO_DATA = (
    *("time", "qpos", "qvel", "act", "qacc_warmstart", "ctrl"),
    *("qfrc_applied", "xfrc_applied", "mocap_pos", "mocap_quat"),
)
_MUJOCO_MODEL = ("body_", "geom_", "site_", "dof_", "jnt_", "actuator_", "tendon_", "eq_", "hfield_", "qpos")


def _per_class(function: Callable[[Any], Result]) -> Callable[[Any], Result]:
    return lru_cache(maxsize=1024)(function)


@_per_class
def _lineage(cls: Any) -> tuple[str, ...]:
    return tuple(f"{getattr(base, '__module__', '')}.{base.__qualname__}" for base in cls.__mro__)


def is_harmless(thing: object) -> bool:
    if isinstance(thing, ModuleType):
        return not is_own(thing.__name__)
    return _lineage(type(thing))[0].startswith(_HARMLESS)


def is_wrapper(thing: object) -> bool:
    return isinstance(thing, gym.Wrapper | gym.vector.VectorWrapper)


def simulator_members(thing: Any) -> dict[str, Any] | None:
    """The state of a known simulator. It has more, which only a replay brings back."""
    lineage = _lineage(type(thing))
    if lineage[0].startswith("mujoco."):
        match type(thing).__name__:
            case "MjData":
                return {name: getattr(thing, name) for name in _MUJOCO_DATA}
            case "MjModel":
                return {name: getattr(thing, name) for name in (*_model_arrays(type(thing)), "opt")}
            case "MjOption":
                return {name: getattr(thing, name) for name in ("timestep", "gravity", "wind")}
    if "dm_control.mujoco.engine.Physics" in lineage:
        return {"data": thing.data.ptr, "model": thing.model.ptr}
    if any(name.startswith("ale_py.") and name.endswith(".ALEInterface") for name in lineage):
        # A replay begins at a reset with a seed, which loads the game anew.
        return {"memory": np.append(thing.getRAM(), thing.getEpisodeFrameNumber())}
    return None


@_per_class
def _model_arrays(cls: Any) -> list[str]:
    return [name for name in dir(cls) if name.startswith(_MUJOCO_MODEL)]


@_per_class
def is_pure_python(cls: Any) -> bool:
    """Whether all of an instance's state is in its attributes."""
    bases = cls.__mro__[:-1]
    has_attributes = any("__dict__" in vars(base) or vars(base).get("__slots__") for base in bases)
    native = any(not isinstance(vars(base).get("__new__", staticmethod(len)), staticmethod) for base in bases)
    return cls is SimpleNamespace or (has_attributes and not native)


def is_captured_whole(cls: type) -> bool:
    """Whether an instance could be made from its members."""
    return is_pure_python(cls) and not issubclass(cls, gym.Space | gym.Env | gym.vector.VectorEnv)


def members_of(thing: Any) -> dict[str, Any] | None:
    """None if they cannot be read."""
    if isinstance(thing, type):
        return _class_members(thing)
    if isinstance(thing, FunctionType):
        return _function_members(thing)
    if isinstance(thing, MethodType | BuiltinFunctionType):
        return {"__self__": thing.__self__}
    if isinstance(thing, partial):
        return {"func": thing.func, "args": thing.args, "keywords": thing.keywords}
    if isinstance(thing, ModuleType):
        return {name: value for name, value in vars(thing).items() if _may_hold_state(name, value)}
    if isinstance(thing, gym.Space):
        # Its bounds are constant, and may be as large as an image.
        return {name: value for name, value in vars(thing).items() if name in ("_np_random", "spaces")}
    if not (is_pure_python(type(thing)) or isinstance(thing, gym.Env)):
        return None
    found = dict(getattr(thing, "__dict__", {}))
    for name in _slots(type(thing)):
        with suppress(AttributeError):
            found[name] = getattr(thing, name)
    if isinstance(thing, gym.Env | gym.vector.VectorEnv):
        found = {name: value for name, value in found.items() if name not in _NOT_STATE}
    if is_wrapper(thing) and is_harmless(thing):
        return {"env": thing.env}
    return found | ({CLASS: type(thing)} if is_own(type(thing).__module__) else {})


@_per_class
def _slots(cls: Any) -> list[str]:
    return [
        name
        for base in cls.__mro__
        for name, value in vars(base).items()
        if isinstance(value, MemberDescriptorType) and name != "__dict__"
    ]


def _class_members(cls: type) -> dict[str, Any]:
    found = {}
    for base in reversed([base for base in cls.__mro__ if is_own(base.__module__)]):
        for name, value in vars(base).items():
            member = getattr(value, "__func__", None) or getattr(value, "fget", value)
            if isinstance(member, FunctionType) and name != "__init__":
                # Under its class's name, since an override may call the method that it hides.
                found[name if base is cls else f"{base.__name__}:{name}"] = member
            elif _may_hold_state(name, value) and not hasattr(value, "__get__"):
                found[name] = value
    return found


def _may_hold_state(name: str, value: object) -> bool:
    is_type_hint = _lineage(type(value))[0].startswith("typing.")
    if is_type_hint or name.startswith(("__", "_abc_")) or name in _NOT_STATE:
        return False
    if isinstance(value, type | FunctionType):
        return is_own(value.__module__)
    return not (is_harmless(value) or isinstance(value, np.ufunc))


def _function_members(function: FunctionType) -> dict[str, Any]:
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):
            found[name] = cell.cell_contents
    if is_own(function.__module__):
        used = {
            name: function.__globals__[name]
            for name in _names(function.__code__) & function.__globals__.keys()
        }
        found |= {name: value for name, value in used.items() if _may_hold_state(name, value)}
        found |= vars(function) | ({"__defaults__": function.__defaults__} if function.__defaults__ else {})
    return found


@cache
def _names(code: CodeType) -> frozenset[str]:
    nested = [_names(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    return frozenset(code.co_names).union(*nested)


def set_member(thing: Any, name: str, value: Any) -> None:
    if isinstance(thing, FunctionType) and name in (cells := thing.__code__.co_freevars):
        assert thing.__closure__
        thing.__closure__[cells.index(name)].cell_contents = value
    elif isinstance(thing, FunctionType) and name in _names(thing.__code__) & thing.__globals__.keys():
        thing.__globals__[name] = value
    elif isinstance(thing, type):
        setattr(next(_owners(thing, name), thing), name, value)
    elif hasattr(thing, "__dict__") and name not in _slots(type(thing)) and not name.startswith("__"):
        # Past properties and frozen dataclasses alike.
        vars(thing)[name] = value
    elif name != CLASS:
        with suppress(AttributeError):
            object.__setattr__(thing, name, value)


def _owners(cls: type, name: str) -> Iterator[type]:
    return (base for base in cls.__mro__ if name in vars(base))


def delete_member(thing: Any, name: str) -> None:
    if not isinstance(thing, type | FunctionType | ModuleType):
        with suppress(AttributeError):
            object.__delattr__(thing, name)


def torch_type(name: str) -> Any:
    """For `isinstance`. With torch not loaded, nothing is an instance."""
    return getattr(sys.modules.get("torch"), name, ())
