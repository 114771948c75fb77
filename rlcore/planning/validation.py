"""All that a server needs to know of an experiment, as plain data. A worker finds it for users' code."""

from contextlib import closing, suppress
from functools import cache
from typing import Any, Self

from pydantic import BaseModel

from rlcore.algorithms import registry
from rlcore.algorithms.common.protocols import Algorithm
from rlcore.core import references
from rlcore.core.errors import CodeError, Problem, SpecError
from rlcore.envs import catalog
from rlcore.envs.recorded import DATASET_ONLY_ENV
from rlcore.envs.space_json import EnvSpaces
from rlcore.envs.spaces import ActionCodec, format_space
from rlcore.planning.descriptions import AlgorithmDescription
from rlcore.planning.forks import Fork, forked, forked_script
from rlcore.planning.needs import Needs, needs, script_needs
from rlcore.planning.resolve import (
    Incompatibility,
    compatible_algorithms,
    env_config_of,
    preset_name,
    resolve,
)
from rlcore.spec import own_code
from rlcore.spec.experiment import ExperimentSpec
from rlcore.spec.plan import Plan
from rlcore.spec.script import resolve_script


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
    compatible_algorithms: list[str] = []
    """With the recommended one first."""
    preset: str = ""
    """The name that a preset for this environment has."""
    observation_space: str = ""
    action_space: str = ""
    spaces: EnvSpaces | None = None
    continuous_actions: int = 0
    plan: dict[str, Any] = {}
    """A run's plan, but with all the seeds in its spec."""
    needs: Needs | None = None

    @property
    def spec(self) -> dict[str, Any]:
        return dict(self.plan["spec"])

    def raise_for_problems(self) -> Self:
        if self.traceback:
            raise CodeError(self.problems[0], self.traceback)
        if self.problems:
            raise SpecError(*self.problems)
        return self


def validate_experiment(question: ValidationRequest, dry_run: bool = False) -> ValidationResult:
    """With `dry_run`, it also builds the algorithm and takes a step in the environment."""
    findings = ValidationResult()
    try:
        if own_code.is_script(question.spec):
            _examine_script(question, findings)
        elif references.is_trusted():
            with references.reporting_errors("params", "The settings cannot be checked"):
                _examine_training(question, findings, dry_run)
        else:
            _examine_training(question, findings, dry_run)
    except SpecError as error:
        findings.problems = list(error.problems)
        findings.incompatible = all(isinstance(problem, Incompatibility) for problem in error.problems)
        findings.traceback = error.traceback if isinstance(error, CodeError) else ""
    return findings


def _examine_script(question: ValidationRequest, findings: ValidationResult) -> None:
    fork = question.fork
    spec = (
        forked_script(question.spec, fork.step, fork.changes) if fork else resolve_script(question.experiment)
    )
    findings.plan = {"spec": spec.model_dump(mode="json", exclude={"algorithm", "env"})}
    findings.plan["spec"] |= spec.model_dump(include={"algorithm", "env"}, exclude_none=True)
    if fork:
        changed = [name for name, value in spec.params.items() if value != question.spec["params"].get(name)]
        findings.plan["spans"] = fork.plan.get("spans", {}) | dict.fromkeys(changed, (fork.step, spec.steps))
    findings.needs = script_needs(spec)


def _examine_training(question: ValidationRequest, findings: ValidationResult, dry_run: bool) -> None:
    name = question.spec.get("algorithm")
    # Even for a spec that is refused, so that its form can be shown. `resolve` reports a fault here.
    with suppress(SpecError):
        findings.algorithm = describe_algorithm(name) if isinstance(name, str) else None
        if name is None:
            world = env_config_of(question.spec)
            findings.compatible_algorithms = [
                algorithm.name for algorithm in compatible_algorithms(catalog.inspect(world))
            ]
            findings.preset = preset_name(world)
    if fork := question.fork:
        plan = forked(Plan.model_validate(fork.plan), fork.step, fork.changes)
        spec = plan.spec
    else:
        spec = resolve(question.experiment)
        plan = Plan(spec=spec.model_copy(update={"seeds": spec.seeds[:1]}), horizon=spec.steps)
    env = catalog.inspect(spec)
    findings.observation_space = format_space(env.observation_space)
    findings.action_space = format_space(env.action_space)
    findings.spaces = EnvSpaces.of(env)
    findings.continuous_actions = ActionCodec(env.action_space).continuous
    # A probe sees no GPU, and code that requires one may take it for granted.
    if dry_run and spec.resources.device != "cuda":
        _dry_run(spec, plan, env)
    findings.plan = plan.model_dump(mode="json") | {"spec": spec.model_dump(mode="json")}
    findings.needs = needs(spec)


def describe_algorithm(name: str) -> AlgorithmDescription:
    algorithm = registry.find_algorithm(name)
    return _facts(algorithm, name.strip() if references.is_reference(name) else algorithm.name)


@cache
def _facts(algorithm: type[Algorithm], name: str) -> AlgorithmDescription:
    return AlgorithmDescription.of(algorithm, name)


def _dry_run(spec: ExperimentSpec, plan: Plan, facts: catalog.EnvProperties) -> None:
    from rlcore.algorithms.agent import Agent

    with (
        references.reporting_errors("env", f"{spec.env} cannot take a step"),
        closing(catalog.env_factory(spec)()) as env,
    ):
        env.reset(seed=plan.seed)
        if spec.env != DATASET_ONLY_ENV:
            env.step(env.action_space.sample())
    with references.reporting_errors("algorithm", f"{spec.algorithm} cannot be built"):
        Agent(plan, facts.observation_space, facts.action_space).algorithm.state_dict()["networks"]
