"""Turns what a user wrote into a spec with nothing left open, or refuses it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from rlcore.algorithms import registry
from rlcore.algorithms.common.config import AlgorithmConfig, NetworkConfig, OffPolicyConfig
from rlcore.algorithms.common.protocols import Algorithm
from rlcore.algorithms.extension import registry as extension_registry
from rlcore.core.errors import CodeError, Problem, SpecError, spec_error
from rlcore.core.fields import normalize_keys, validate
from rlcore.core.references import is_reference
from rlcore.envs import catalog, trials
from rlcore.envs.recorded import DATASET_ONLY_ENV
from rlcore.envs.spaces import unsupported_reason
from rlcore.envs.task_families import BANDITS
from rlcore.planning import env_defaults, requirements
from rlcore.planning.disk import can_be_thinned
from rlcore.spec.experiment import EnvConfig, ExperimentSpec, ExtensionSpec, Snapshots

DEFAULT_MAX_EPISODE_LENGTH = 10_000
_RECOMMENDED = {"rldeck/CartPoleNoVel-v1": "recurrent-ppo", BANDITS: "rl2", DATASET_ONLY_ENV: "bc"}


class Incompatibility(Problem):
    """The algorithm cannot handle the environment's spaces. A grid may leave such a cell out."""


def resolve(data: dict[str, Any], *, use_preset: bool = True) -> ExperimentSpec:
    """Checks an experiment and fills in its preset and defaults. Raises `SpecError` with every problem."""
    problems: list[Problem] = []
    given = _normalize_keys(data, "")
    if "command" in given:
        raise spec_error("command", "Only a worker runs a script. Submit it, or run the script yourself.")
    for key in given.keys() & {"sweep", "benchmark"}:
        raise spec_error(key, f"Only a server runs a {key}. Send this file with rldeck submit.")
    with _collect(problems):
        spec = validate(ExperimentSpec, given)
    valid = given.keys() - {problem.field for problem in problems}

    algorithm = env = None
    if "algorithm" in valid:
        with _collect(problems):
            algorithm = registry.find_algorithm(given["algorithm"])
    if "env" in valid and given.keys() & EnvConfig.model_fields.keys() <= valid:
        with _collect(problems):
            env_config = env_defaults.env_config_of(given, use_preset)
            env_config = _fitted_to(algorithm, env_config, use_preset) if algorithm else env_config
            env = catalog.inspect(env_config)
    if algorithm and env:
        problems += _space_problems(algorithm, env)
    if algorithm and ("params" in valid or "params" not in given):
        with _collect(problems):
            params = _normalize_keys(given.get("params", {}), "params")
            params = _with_preset(params, algorithm, env_config) if env and use_preset else params
            config = validate(algorithm.Config, params, "params")
            if env and not any(isinstance(problem, Incompatibility) for problem in problems):
                problems += [Problem(f"params.{name}", why) for name, why in config.problems_with(env)]
    if problems or not (algorithm and env):
        raise SpecError(*(_point_to_params(problem, algorithm) for problem in problems))
    spec = spec.model_copy(update={"extensions": _extensions(spec, algorithm, config)})
    filled = _filled(spec.model_copy(update=dict(env_config)), algorithm, config, env)
    if use_preset and not filled.returns and env_defaults.may_have_wrappers(filled):
        filled = filled.model_copy(update={"returns": "own"})
    filled = _with_replay_policy(filled, spec.snapshots, use_preset)
    if problems := list(requirements.problems(filled, algorithm, env)):
        raise SpecError(*problems)
    if filled.stopping.is_set and not (filled.evaluation.episodes and filled.evaluation.every):
        raise spec_error("stopping", "Needs evaluations, so evaluation.episodes and .every must be above 0.")
    return filled


def _extensions(
    spec: ExperimentSpec, algorithm: type[Algorithm], config: AlgorithmConfig
) -> tuple[ExtensionSpec, ...]:
    problems: list[Problem] = []
    resolved = []
    for extension in spec.extensions:
        with _collect(problems):
            problems += extension_registry.fit_problems(extension, algorithm.name, config)
            resolved.append(extension_registry.resolved(extension))
    if problems:
        raise SpecError(*problems)
    return tuple(resolved)


def _with_replay_policy(spec: ExperimentSpec, given: Snapshots, with_defaults: bool) -> ExperimentSpec:
    keeps_all = given.keep == "all" and "keep" in given.model_fields_set
    config = registry.config_of(spec)
    if (
        given.replay == "newest"
        and hasattr(config, "buffer_size")
        and not isinstance(config, OffPolicyConfig)
    ):
        raise spec_error(
            "snapshots.replay", f"Leave it out: {spec.algorithm} cannot refill a dropped buffer."
        )
    if with_defaults and not given.replay and can_be_thinned(spec):
        snapshots = spec.snapshots.model_copy(update={"replay": "all" if keeps_all else "newest"})
        return spec.model_copy(update={"snapshots": snapshots})
    return spec


def _fitted_to(algorithm: type[Algorithm], config: EnvConfig, with_defaults: bool) -> EnvConfig:
    env = catalog.inspect(config.model_copy(update={"action_masks": None}))
    if requirements.observes_task(algorithm) and env.tasks.training and config.observe_task is None:
        config = config.model_copy(update={"observe_task": True})
    if requirements.observes_state(algorithm) and env.has_state and config.observe_state is None:
        config = config.model_copy(update={"observe_state": True})
    if requirements.image_encoder(algorithm) and with_defaults:
        config = env_defaults.from_pixels(config, env)
    return env_defaults.with_masks(config, algorithm, with_defaults)


def _with_preset(params: dict[str, Any], algorithm: type[Algorithm], env_config: EnvConfig) -> dict[str, Any]:
    presets = (algorithm.presets.get(name) for name in env_defaults.preset_names(env_config))
    preset = next(filter(None, presets), None)
    tuned = preset.params if preset else {}
    params = tuned | params | _optimizer_args(params, tuned, algorithm)
    if params.get("encoder", "auto") == "auto" and "encoder" in algorithm.Config.model_fields:
        params |= env_defaults.default_encoder(env_config, algorithm)
    relabels = (
        str(params.get("replay")).strip().lower() == "hindsight" and catalog.inspect(env_config).has_goals
    )
    if relabels and "info_keys" in algorithm.Config.model_fields.keys() - params.keys():
        params["info_keys"] = trials.reward_info_keys(env_config.with_seed(0))
    return params


def _optimizer_args(
    given: dict[str, Any], tuned: dict[str, Any], algorithm: type[Algorithm]
) -> dict[str, Any]:
    """Those of the preset or the defaults stay beneath the user's, unless the optimizer is another."""
    fields, args = algorithm.Config.model_fields, given.get("optimizer_args", {})
    if not (issubclass(algorithm.Config, NetworkConfig) and "optimizer" in fields and isinstance(args, dict)):
        return {}
    usual = {name: tuned.get(name, fields[name].default) for name in ("optimizer", "optimizer_args")}
    is_same = str(given.get("optimizer", usual["optimizer"])).strip().lower() == usual["optimizer"]
    return {"optimizer_args": (usual["optimizer_args"] if is_same else {}) | args}


def _evaluation_env(spec: ExperimentSpec) -> tuple[str | None, catalog.EnvProperties]:
    """Its id, if it is another, and what it is like. A fault is reported under `evaluation`."""
    try:
        found = spec.evaluation.env and catalog.find_env(spec.evaluation.env)
        evaluation = spec.evaluation.model_copy(update={"env": found})
        return found, catalog.inspect(spec.model_copy(update={"evaluation": evaluation}).evaluation_env)
    except SpecError as error:
        field = "evaluation.env" if spec.evaluation.env else "evaluation.env_args"
        error.problems = tuple(problem._replace(field=field) for problem in error.problems)
        raise


def _filled(
    spec: ExperimentSpec, algorithm: type[Algorithm], config: AlgorithmConfig, env: catalog.EnvProperties
) -> ExperimentSpec:
    tenth = max(spec.steps // 10, 1)
    evaluation_id, evaluation_env = _evaluation_env(spec)
    defaults = {"every": tenth, "max_length": evaluation_env.time_limit or DEFAULT_MAX_EPISODE_LENGTH}
    return validate(
        ExperimentSpec,
        spec.model_dump()
        | {
            "name": spec.name
            or f"{algorithm.name}-{env.id.rpartition(':')[2].removeprefix('rldeck/')}".lower()[:200],
            "algorithm": spec.algorithm if is_reference(spec.algorithm) else algorithm.name,
            "env": env.id,
            "params": config.model_dump(mode="json"),
            # A cost is always logged.
            "log_info": dict.fromkeys(filter(None, [getattr(config, "cost_key", None)]), "sum")
            | spec.log_info,
            "evaluation": defaults
            | spec.evaluation.model_dump(exclude_none=True)
            | requirements.evaluation_defaults(spec, algorithm, evaluation_env)
            | {"env": evaluation_id},
            "snapshots": {"every": tenth} | spec.snapshots.model_dump(exclude_none=True),
        },
    )


def compatible_algorithms(env: catalog.EnvProperties) -> list[type[Algorithm]]:
    """The algorithms that can train on it, with the recommended one first."""
    compatible = [
        algorithm
        for algorithm in registry.algorithms()
        if not (_incompatibility(algorithm, env) or _defaults_fail(algorithm, env))
    ]
    # SAC wherever it fits, but on a task family. With goals, one that supports HER.
    preferences = [
        _RECOMMENDED.get(env.id),
        "mappo",
        "mt-ppo",
        "sac",
        "dqn" if env.has_goals else None,
        "ppo",
    ]
    best = next(
        (algorithm for name in preferences for algorithm in compatible if algorithm.name == name), None
    )
    return sorted(compatible, key=lambda algorithm: algorithm is not best)


def _incompatibility(algorithm: type[Algorithm], env: catalog.EnvProperties) -> str | None:
    return requirements.unmet_requirement(algorithm, env) or unsupported_reason(
        algorithm.spaces, env.observation_space, env.action_space
    )


def _defaults_fail(algorithm: type[Algorithm], env: catalog.EnvProperties) -> bool:
    """A plugin may have hyperparameters with no default, which is no reason to hide it."""
    told = replace(env, observes_task=env.observes_task or requirements.observes_task(algorithm))
    with suppress(SpecError):
        return any(validate(algorithm.Config, {}).problems_with(told))
    return False


def _space_problems(algorithm: type[Algorithm], env: catalog.EnvProperties) -> Iterator[Problem]:
    if reason := _incompatibility(algorithm, env):
        first, *others = [other.name for other in compatible_algorithms(env)] or [""]
        hint = (
            f"Use {first}, or one of {', '.join(others)}."
            if first
            else "Wrap the environment to change that space."
        )
        yield Incompatibility("algorithm", f"{algorithm.name} cannot train on {env.id}: {reason}. {hint}")


def _point_to_params(problem: Problem, algorithm: type[Algorithm] | None) -> Problem:
    if algorithm and problem.field in algorithm.Config.model_fields:
        return Problem(problem.field, f"Unknown key here. Move it under params, as params.{problem.field}.")
    return problem


def _normalize_keys(data: dict[str, Any], field: str) -> dict[str, Any]:
    try:
        return normalize_keys(data)
    except ValueError as error:
        raise spec_error(field, str(error)) from None


@contextmanager
def _collect(problems: list[Problem]) -> Iterator[None]:
    try:
        yield
    except CodeError:
        raise
    except SpecError as error:
        problems += error.problems
