"""Turns what a user wrote into a spec with nothing left open, or refuses it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rlcore import registry
from rlcore.config import AlgorithmConfig
from rlcore.envs import catalog
from rlcore.envs.spaces import misfit
from rlcore.errors import CodeError, Problem, SpecError, refusal
from rlcore.protocols import Algorithm
from rlcore.references import is_reference
from rlcore.spec.experiment import ExperimentSpec, World
from rlcore.spec.fields import tidy_keys, validate

UNLIMITED_EPISODE_CUTOFF = 10_000


class Misfit(Problem):
    """The algorithm cannot handle the environment's spaces. A grid may leave such a cell out."""


def resolve(data: dict[str, Any], *, use_preset: bool = True) -> ExperimentSpec:
    """Checks an experiment and fills in its preset and defaults. Raises `SpecError` with every problem."""
    problems: list[Problem] = []
    given = _tidy(data, "")
    if "command" in given:
        raise refusal("command", "Only a worker runs a script. Submit it, or run the script yourself.")
    with _collect(problems):
        spec = validate(ExperimentSpec, given)
    sound = given.keys() - {problem.field for problem in problems}

    algorithm = env = None
    if "algorithm" in sound:
        with _collect(problems):
            algorithm = registry.find_algorithm(given["algorithm"])
    world = {name: given[name] for name in World.model_fields if name in given}
    if "env" in sound and world.keys() <= sound:
        with _collect(problems):
            env = catalog.inspect(validate(World, world | {"env": catalog.find_env(given["env"])}))
    if algorithm and env:
        problems += _space_problems(algorithm, env)
    if algorithm and ("params" in sound or "params" not in given):
        preset = (
            algorithm.presets[env.id].params if env and use_preset and env.id in algorithm.presets else {}
        )
        with _collect(problems):
            config = validate(algorithm.Config, preset | _tidy(given.get("params", {}), "params"), "params")
    if problems or not (algorithm and env):
        raise SpecError(*(_point_to_params(problem, algorithm) for problem in problems))
    return _filled(spec, algorithm, config, env)


def _filled(
    spec: ExperimentSpec, algorithm: type[Algorithm], config: AlgorithmConfig, env: catalog.EnvFacts
) -> ExperimentSpec:
    tenth = max(spec.steps // 10, 1)
    defaults = {"every": tenth, "max_length": env.time_limit or UNLIMITED_EPISODE_CUTOFF}
    return validate(
        ExperimentSpec,
        spec.model_dump()
        | {
            "name": spec.name or f"{algorithm.name}-{env.id.rpartition(':')[2]}".lower()[:200],
            "algorithm": spec.algorithm if is_reference(spec.algorithm) else algorithm.name,
            "env": env.id,
            "params": config.model_dump(mode="json"),
            "evaluation": defaults | spec.evaluation.model_dump(exclude_none=True),
            "snapshots": {"every": tenth} | spec.snapshots.model_dump(exclude_none=True),
        },
    )


def _space_problems(algorithm: type[Algorithm], env: catalog.EnvFacts) -> Iterator[Problem]:
    if reason := misfit(algorithm.spaces, env.observation_space, env.action_space):
        fitting = [
            other.name
            for other in registry.algorithms()
            if not misfit(other.spaces, env.observation_space, env.action_space)
        ]
        mend = f"Use {' or '.join(fitting)}." if fitting else "Wrap the environment to change that space."
        yield Misfit("algorithm", f"{algorithm.name} cannot train on {env.id}: {reason}. {mend}")


def _point_to_params(problem: Problem, algorithm: type[Algorithm] | None) -> Problem:
    if algorithm and problem.field in algorithm.Config.model_fields:
        return Problem(problem.field, f"Unknown key here. Move it under params, as params.{problem.field}.")
    return problem


def _tidy(data: dict[str, Any], field: str) -> dict[str, Any]:
    try:
        return tidy_keys(data)
    except ValueError as error:
        raise refusal(field, str(error)) from None


@contextmanager
def _collect(problems: list[Problem]) -> Iterator[None]:
    try:
        yield
    except CodeError:
        raise
    except SpecError as error:
        problems += error.problems
