"""Finds environments, by a registered id or by a reference to a user's own, and makes them."""

import json
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cache, lru_cache, partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode, VectorObservationWrapper
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation, TimeLimit

from rlcore.core import global_rng, references
from rlcore.core.errors import CodeError, nearest, spec_error
from rlcore.core.plugins import load_plugins
from rlcore.envs import benchmarks, recorded, task_families, tasks, wrapper_statistics
from rlcore.envs.action_masks import MaskInInfo
from rlcore.envs.batched import envpool_env, making, traits
from rlcore.envs.batched.single import OneOfBatch
from rlcore.envs.env_state import keeping_shared_state
from rlcore.envs.frame_stack import FrameStack
from rlcore.envs.goals import has_goals
from rlcore.envs.layers import Env, layers, may_shape_rewards
from rlcore.envs.multi_agent import ids as pettingzoo_ids
from rlcore.envs.multi_agent.joint_env import JointEnv, adapted
from rlcore.envs.multi_agent.team import Team
from rlcore.envs.task_switch import HOW_TO_MAKE_ONE, TaskCounts, TaskSwitch, is_task_family
from rlcore.spec.experiment import EnvConfig, ExperimentSpec


class _Extra(NamedTuple):
    module: str
    requirement: str


_EXTRAS = {
    "gymnasium.envs.box2d": _Extra("Box2D", "gymnasium[box2d]"),
    "gymnasium.envs.mujoco": _Extra("mujoco", "gymnasium[mujoco]"),
    "rlcore.envs.mujoco_tasks": _Extra("mujoco", "gymnasium[mujoco]"),
    "gymnasium.envs.phys2d": _Extra("jax", "gymnasium[jax]"),
    "gymnasium.envs.tabular": _Extra("jax", "gymnasium[jax]"),
}
INSTALL_ATARI = 'pip install "gymnasium[atari]" opencv-python-headless'
NO_TEAM_WRAPPERS = (
    "A multi-agent environment takes no wrappers or frame_stack here. Apply PettingZoo's or SuperSuit's in a "
    "function of your own, and name that as env."
)
ATARI_FRAME_SKIP = 4
OWN = "Own-v0"
WELL_KNOWN = ("builtins", "typing", "abc", "gymnasium.", "ale_py", "rlcore")


@dataclass(frozen=True)
class EnvProperties:
    """What `problems_with` knows of an environment: its `id`, two spaces, `has_goals` and `observes_task`."""

    id: str
    observation_space: gym.Space[Any]
    action_space: gym.Space[Any]
    time_limit: int | None
    has_goals: bool
    tasks: TaskCounts
    observes_task: bool
    may_shape_rewards: bool
    observation_normalizers: frozenset[str]
    """The names of the wrappers that keep running statistics of observations."""
    modules: frozenset[str]
    """Those that define the environment and its wrappers."""
    batched: bool = False
    has_reset_steps: bool = False
    """Whether it is batched, and spends a step on each reset."""
    stacked_frames: int = 1
    renders: bool = True
    team: Team | None = None
    """Its agents, if it is a multi-agent environment."""
    has_state: bool = False

    @property
    def encoded_space(self) -> gym.Space[Any]:
        """What an encoder reads: with several agents, the observation of one."""
        return self.team.groups[0].observation_space if self.team else self.observation_space

    @property
    def is_well_known(self) -> bool:
        """Whether it is all from packages that are known to draw from no global generator."""
        return all(name.startswith(WELL_KNOWN) for name in self.modules)


@cache
def _register() -> None:
    for module in (tasks, task_families, recorded):
        module.register()
    if find_spec("ale_py"):
        import_module("ale_py")


def is_atari(spec: EnvSpec) -> bool:
    return str(spec.entry_point).startswith("ale_py")


def env_specs() -> dict[str, EnvSpec]:
    _register()
    load_plugins()
    # Gymnasium keeps retired ids registered, with entry points that only raise.
    return pettingzoo_ids.specs() | {
        name: spec
        for name, spec in gym.registry.items()
        if (spec.entry_point or spec.vector_entry_point)
        and getattr(spec.entry_point, "__module__", "") != "gymnasium.envs"
    }


def install_command(spec: EnvSpec) -> str | None:
    """What to run before this environment can be made, if anything."""
    extra = _EXTRAS.get(".".join(str(spec.entry_point).partition(":")[0].split(".")[:3]))
    return f'pip install "{extra.requirement}"' if extra and not find_spec(extra.module) else None


def offered_envs() -> dict[str, str | None]:
    """Ids for a user to choose from, each with what to run before it can be made, if anything."""
    examples = {
        name: None if benchmark.installed else benchmark.install_command
        for benchmark in benchmarks.BENCHMARKS
        for name in benchmark.examples
    }
    return {name: install_command(spec) for name, spec in env_specs().items()} | examples


def installed_envs() -> list[str]:
    """What this machine can make: ids, and the names of benchmarks."""
    ids = [name for name, spec in env_specs().items() if not install_command(spec)]
    return [*ids, *(benchmark.name for benchmark in benchmarks.BENCHMARKS if benchmark.installed)]


def is_among(env_id: str, installed: Collection[str]) -> bool:
    """Whether a machine with these `installed_envs` can make it."""
    return env_id in installed or bool(
        (benchmark := benchmarks.benchmark_of(env_id)) and benchmark.name in installed
    )


def _register_benchmark(name: str, field: str) -> None:
    benchmark = benchmarks.benchmark_of(name)
    if not benchmark or (name in gym.registry and not benchmark.installed):
        return
    if benchmark.installed:
        with references.reporting_errors(field, f"{benchmark.name} cannot be imported"):
            benchmarks.register(benchmark)
    elif not references.is_own_code(name) or name.partition(":")[0] in benchmark.modules:
        hint = f"Run: {benchmark.install_command} {benchmark.install_note}".strip()
        raise spec_error(field, f"{name} needs a package that is not installed. {hint}")


def find_env(name: str) -> str:
    """The registered id that `name` means, in any letter case. With no version it means the newest."""
    load_plugins()
    _register_benchmark(name := name.strip(), "env")
    if references.is_envpool(name):
        return envpool_env.find_task(name)
    if name in (specs := env_specs()) or references.is_reference(name):
        return name
    if benchmarks.benchmark_of(name) or pettingzoo_ids.canonical(name) in specs:
        name = pettingzoo_ids.canonical(name)
    if known := next((known for known in specs if known.lower() == name.lower()), None):
        return known
    unversioned = _without_version(name)
    versions = [spec for spec in specs.values() if _without_version(spec.id) == unversioned]
    if versions:
        newest = max(versions, key=lambda spec: spec.version or 0).id
        if unversioned == name.lower():
            return newest
        raise spec_error("env", f"{name} is not available in this version of Gymnasium. Use {newest}.")
    if (name.upper().startswith("ALE/") or "noframeskip" in name.lower()) and not find_spec("ale_py"):
        raise spec_error("env", f"{name} needs a package that is not installed. Run: {INSTALL_ATARI}")
    raise spec_error("env", f"Unknown environment {name!r}. {_hint(name, offered_envs())}")


def _hint(name: str, known: Collection[str]) -> str:
    """The same game in another namespace is another benchmark, so it is never offered."""
    namespace = name.rpartition("/")[0]
    if namespace:
        spaces = {known_id.rpartition("/")[0] for known_id in known}
        meant = get_close_matches(namespace.lower(), [space.lower() for space in spaces], n=1, cutoff=0.8)
        if not meant:
            return f"Nothing here registers {namespace}. Name the module that does, as module:{name[:100]}."
        known = [known_id for known_id in known if known_id.lower().startswith(f"{meant[0]}/")]
    match = nearest(name, known)
    return f"Did you mean {match}?" if match else "Name your own as my_pkg.envs:Maze."


def _without_version(name: str) -> str:
    stem, _, version = name.lower().rpartition("-v")
    return stem if stem and version.isdigit() else name.lower()


def usable_spec(env_id: str) -> EnvSpec:
    if references.is_envpool(env_id):
        find_env(env_id)
        return EnvSpec("EnvPool-v0", vector_entry_point="envpool:make_gymnasium")
    if references.is_reference(env_id):
        references.module_of(env_id, "env")
        name = env_id.partition(":")[2]
        if not name.isidentifier():
            return usable_spec(name)
        return EnvSpec(OWN, references.load(env_id, "env"))
    found = find_env(env_id)
    spec = env_specs()[found]
    if command := install_command(spec):
        raise spec_error("env", f"{env_id} needs a package that is not installed. Run: {command}")
    return spec


def _env_config(config: EnvConfig | ExperimentSpec) -> EnvConfig:
    """A spec stands for its training environment."""
    return config.training_env if isinstance(config, ExperimentSpec) else config.with_seed(0)


def is_batched(config: EnvConfig) -> bool:
    spec: Any = usable_spec(config.env)
    if spec.vector_entry_point:
        return bool(config.vector_env or not spec.entry_point)
    return spec.id == OWN and _gives_batches(spec.entry_point, json.dumps(config.with_seed(0).env_args))


@lru_cache(maxsize=256)
def _gives_batches(factory: Callable[..., Any], env_args: str) -> bool:
    return making.gives_batches(factory, json.loads(env_args))


def batched_env(config: EnvConfig, n_envs: int, threads: int = 1) -> traits.Batched:
    return making.make(config, usable_spec(config.env), n_envs, threads)


def is_batched_atari(config: EnvConfig) -> bool:
    return is_batched(config) and making.is_atari(config, usable_spec(config.env))


def env_factory(config: EnvConfig | ExperimentSpec) -> Callable[[], Env]:
    """A function that makes one environment with its wrappers. A plain one's works in any process."""
    config = _env_config(config)
    if is_batched(config):
        return lambda: OneOfBatch(batched_env(config, 1))
    spec, env_args = usable_spec(config.env), config.env_args
    wrappers = [
        (references.load(wrapper.name, field), wrapper.args)
        for field in ("wrappers", "train_wrappers")
        for wrapper in getattr(config, field)
    ]
    if config.atari_preprocessing:
        if not is_atari(spec):
            raise spec_error("atari_preprocessing", f"{config.env} is no Atari game. Leave it out.")
        if not find_spec("cv2"):
            raise spec_error("env", f"Atari's preprocessing needs OpenCV. Run: {INSTALL_ATARI}")
        # The wrapper skips frames in the game's place, so that it can max-pool the last two.
        wrappers.insert(0, (AtariPreprocessing, {"frame_skip": env_args.get("frameskip", ATARI_FRAME_SKIP)}))
        env_args = env_args | {"frameskip": 1}
    if config.action_masks:
        wrappers.append((MaskInInfo, {}))
    if (config.frame_stack or 1) > 1:
        wrappers.append((FrameStack, {"stack_size": config.frame_stack}))
    if not isinstance(spec.entry_point, str) and (spec.id == OWN or spec.id not in gym.registry):
        spec = _adapting_pettingzoo(spec, config)
    return partial(_make, spec, env_args, wrappers, bool(config.observe_task))


def _adapting_pettingzoo(spec: EnvSpec, config: EnvConfig) -> EnvSpec:
    factory: Any = spec.entry_point
    if isinstance(factory, type) and issubclass(factory, gym.Env):
        return spec
    options = bool(config.observe_state), config.action_masks is not False
    return replace(spec, entry_point=partial(adapted, factory, *options))


def _make(
    spec: EnvSpec,
    env_args: dict[str, Any],
    wrappers: Sequence[tuple[Any, dict[str, Any]]],
    observe_task: bool,
) -> Env:
    # A copy of the arguments each time, since an environment may keep and change what it is given.
    env = gym.make(replace(spec, order_enforce=False), **{"disable_env_checker": True} | deepcopy(env_args))
    if isinstance(env.unwrapped, JointEnv) and any(wrapper is not MaskInInfo for wrapper, _ in wrappers):
        raise spec_error("wrappers", NO_TEAM_WRAPPERS)
    for wrapper, args in wrappers:
        env = wrapper(env, **deepcopy(args))
    if is_task_family(env):
        return TaskSwitch(env, observe_task)
    if observe_task:
        raise spec_error("observe_task", f"Needs a task family: {HOW_TO_MAKE_ONE}.")
    return env


def inspect(config: EnvConfig | ExperimentSpec) -> EnvProperties:
    return _inspect(_env_config(config).model_dump_json())


@lru_cache(maxsize=256)
def _inspect(config_json: str) -> EnvProperties:
    config = EnvConfig.model_validate_json(config_json)
    with trial_env(config, "cannot be made") as env:
        limits = [layer._max_episode_steps for layer in layers(env) if isinstance(layer, TimeLimit)]
        normalizers = wrapper_statistics.normalizers(env).items()
        stacks = [layer.stack_size for layer in layers(env) if isinstance(layer, FrameStackObservation)]
        if batched := env.batch_of_one if isinstance(env, OneOfBatch) else None:
            limits += filter(None, [traits.time_limit(batched)])
            stacks += [env.observation_space.shape[0]] if is_batched_atari(config) else []
        joint = env.unwrapped if isinstance(env.unwrapped, JointEnv) else None
        return EnvProperties(
            id=config.env,
            observation_space=env.observation_space,
            action_space=env.action_space,
            time_limit=min([*limits, *_game_limits(env)], default=None),
            has_goals=has_goals(env) and (config.frame_stack or 1) == 1,
            tasks=env.counts if isinstance(env, TaskSwitch) else TaskCounts(),
            observes_task=bool(config.observe_task),
            may_shape_rewards=may_shape_rewards(env),
            observation_normalizers=frozenset(
                name
                for name, layer in normalizers
                if isinstance(layer, gym.ObservationWrapper | VectorObservationWrapper)
            ),
            modules=frozenset(_modules(env, usable_spec(config.env))),
            batched=bool(batched),
            has_reset_steps=bool(batched and traits.autoreset_mode(batched) == AutoresetMode.NEXT_STEP),
            stacked_frames=max(stacks, default=1),
            renders="rgb_array" in env.metadata.get("render_modes", ()),
            team=joint.team if joint else None,
            has_state=bool(joint and joint.has_state),
        )


@contextmanager
def trial_env(config: EnvConfig, failure: str, make: Callable[[], Any] | None = None) -> Iterator[Any]:
    """An instance to try out. Whatever it raises becomes a `SpecError`, and it cannot disturb a run."""
    make, field = make or env_factory(config), "env_args" if config.env_args else "env"
    try:
        with (
            references.reporting_errors(field, f"{config.env} {failure}"),
            global_rng.isolated(0),
            closing(make()) as env,
            keeping_shared_state(env),
        ):
            yield env
    except CodeError as error:
        if benchmark := benchmarks.benchmark_of(config.env):
            (problem,) = error.problems
            error.problems = (
                problem._replace(message=f"{problem.message} {benchmark.failure_hint}".strip()),
            )
        # Gymnasium's own traceback would tell a user nothing.
        raise error if references.is_trusted() else spec_error(*error.problems[0]) from error.__cause__


def _modules(env: Env, spec: EnvSpec) -> Iterator[str]:
    entry_point: Any = getattr(spec.entry_point, "func", spec.entry_point) or spec.vector_entry_point
    yield entry_point.partition(":")[0] if isinstance(entry_point, str) else entry_point.__module__
    yield from (cls.__module__ for layer in layers(env) for cls in type(layer).__mro__)
    if isinstance(env, OneOfBatch):
        with traits.sub_environment(env.batch_of_one) as plain:
            yield from (type(layer).__module__ for layer in layers(plain)) if plain else ()


def _game_limits(env: Env) -> list[int]:
    """The emulator has a time limit of its own, in frames."""
    return [
        layer.ale.getInt("max_num_frames_per_episode") // layer.frame_skip
        for layer in layers(env)
        if isinstance(layer, AtariPreprocessing) and layer.ale.getInt("max_num_frames_per_episode") > 0
    ]
