"""Validates an experiment, with the result as plain data. For a user's own code, a worker does it."""

from contextlib import suppress
from functools import cache
from typing import Any, Self

from pydantic import BaseModel

from rlcore.algorithms import registry
from rlcore.algorithms.common.protocols import Algorithm
from rlcore.core import references
from rlcore.core.errors import CodeError, Problem, SpecError
from rlcore.core.randomness import generator
from rlcore.envs import catalog
from rlcore.envs.flat_env import FlatEnv, StepOptions
from rlcore.envs.recorded import DATASET_ONLY_ENV
from rlcore.envs.space_json import EnvSpaces
from rlcore.envs.spaces import ActionCodec, format_space
from rlcore.planning.descriptions import AlgorithmDescription, ExtensionDescription
from rlcore.planning.disk import DiskNeeds, disk_needs
from rlcore.planning.env_defaults import env_config_of, preset_names
from rlcore.planning.forks import Fork, forked, forked_script
from rlcore.planning.needs import Needs, needs, script_needs
from rlcore.planning.resolve import Incompatibility, compatible_algorithms, resolve
from rlcore.planning.warnings import launch_warnings
from rlcore.spec import extensions, own_code
from rlcore.spec.experiment import MAX_EXTENSIONS
from rlcore.spec.plan import Plan
from rlcore.spec.script import resolve_script, unknown_placeholders


class ForkRequest(BaseModel):
    plan: dict[str, Any]
    step: int
    changes: Fork


class ValidationRequest(BaseModel):
    """An experiment as typed, or a fork. One that names no algorithm learns which would fit."""

    experiment: dict[str, Any] = {}
    fork: ForkRequest | None = None

    @property
    def spec(self) -> dict[str, Any]:
        return dict(self.fork.plan["spec"]) if self.fork else own_code.lowercase_keys(self.experiment)


class ValidationResult(BaseModel):
    problems: list[Problem] = []
    traceback: str = ""
    incompatible: bool = False
    """All that is wrong is that the algorithm cannot handle the environment's spaces."""
    algorithm: AlgorithmDescription | None = None
    extensions: list[ExtensionDescription] = []
    compatible_algorithms: list[str] = []
    """With the recommended one first."""
    preset_names: list[str] = []
    """The names that a preset for this environment may have, the most specific first."""
    warnings: list[str] = []
    observation_space: str = ""
    action_space: str = ""
    spaces: EnvSpaces | None = None
    continuous_actions: int = 0
    plan: dict[str, Any] = {}
    """A run's plan, but with all the seeds in its spec."""
    needs: Needs | None = None
    disk: DiskNeeds | None = None

    @property
    def spec(self) -> dict[str, Any]:
        return dict(self.plan["spec"])

    def raise_for_problems(self) -> Self:
        if self.traceback:
            raise CodeError(self.problems[0], self.traceback)
        if self.problems:
            raise SpecError(*self.problems)
        return self


def validate_experiment(request: ValidationRequest, dry_run: bool = False) -> ValidationResult:
    """With `dry_run`, it also steps the environment, builds the algorithm and tries a user's part of it."""
    result = ValidationResult()
    try:
        if own_code.is_script(request.spec):
            _validate_script(request, result)
        elif references.is_trusted():
            with references.reporting_errors("params", "The hyperparameters cannot be checked"):
                _validate_training(request, result, dry_run)
        else:
            _validate_training(request, result, dry_run)
    except SpecError as error:
        result.problems = list(error.problems)
        result.incompatible = all(isinstance(problem, Incompatibility) for problem in error.problems)
        result.traceback = error.traceback if isinstance(error, CodeError) else ""
    return result


def _validate_script(request: ValidationRequest, result: ValidationResult) -> None:
    fork = request.fork
    spec = (
        forked_script(request.spec, fork.step, fork.changes) if fork else resolve_script(request.experiment)
    )
    result.plan = {"spec": spec.model_dump(mode="json", exclude={"algorithm", "env"})}
    result.plan["spec"] |= spec.model_dump(include={"algorithm", "env"}, exclude_none=True)
    if fork:
        changed = [name for name, value in spec.params.items() if value != request.spec["params"].get(name)]
        result.plan["spans"] = fork.plan.get("spans", {}) | dict.fromkeys(changed, (fork.step, spec.steps))
    result.needs, result.warnings = script_needs(spec), unknown_placeholders(result.spec)


def _validate_training(request: ValidationRequest, result: ValidationResult, dry_run: bool) -> None:
    name = request.spec.get("algorithm")
    # Even for a spec that is refused, so that its form can be shown. `resolve` reports an error here.
    with suppress(SpecError):
        result.algorithm = describe_algorithm(name) if isinstance(name, str) else None
        if name is None and "env" in request.spec:
            env_config = env_config_of(request.spec)
            result.compatible_algorithms = [
                algorithm.name for algorithm in compatible_algorithms(catalog.inspect(env_config))
            ]
            result.preset_names = preset_names(env_config)
    for entry in extensions.entries(request.spec.get("extensions"))[:MAX_EXTENSIONS]:
        with suppress(SpecError):
            result.extensions.append(ExtensionDescription.of(entry["name"].strip()))
    if fork := request.fork:
        plan = forked(Plan.model_validate(fork.plan), fork.step, fork.changes)
        spec = plan.spec
    else:
        spec = resolve(request.experiment)
        plan = Plan(spec=spec.model_copy(update={"seeds": spec.seeds[:1]}), horizon=spec.steps)
    env = catalog.inspect(spec)
    result.observation_space = format_space(env.observation_space)
    result.action_space = format_space(env.action_space)
    result.spaces = EnvSpaces.of(env)
    result.continuous_actions = ActionCodec(env.action_space).continuous
    # A probe sees no GPU, and code that requires one may take it for granted.
    if not (references.is_trusted() and spec.resources.device == "cuda"):
        if dry_run:
            _dry_run(plan, env)
        result.warnings = launch_warnings(spec, request.spec.get("action_masks") is True)
    result.plan = plan.model_dump(mode="json") | {"spec": spec.model_dump(mode="json")}
    result.needs, result.disk = needs(spec), disk_needs(spec)


def describe_algorithm(name: str) -> AlgorithmDescription:
    algorithm = registry.find_algorithm(name)
    return _describe(algorithm, name.strip() if references.is_reference(name) else algorithm.name)


@cache
def _describe(algorithm: type[Algorithm], name: str) -> AlgorithmDescription:
    return AlgorithmDescription.of(algorithm, name)


def _dry_run(plan: Plan, properties: catalog.EnvProperties) -> None:
    from rlcore.algorithms.agent import Agent
    from rlcore.planning.trial_run import needs_trial, trial_run

    with catalog.trial_env(plan.spec.training_env, "cannot take a step") as made:
        options = StepOptions(masked=bool(plan.spec.action_masks))
        env = FlatEnv(lambda: made, rng := generator(plan.seed), options)
        env.reset()
        if plan.spec.env != DATASET_ONLY_ENV:
            env.advance(env.random_action(rng))
    with references.reporting_errors("algorithm", f"{plan.spec.algorithm} cannot be built"):
        Agent(plan, properties.observation_space, properties.action_space).state.state_dict()["networks"]
    if needs_trial(plan):
        trial_run(plan)
