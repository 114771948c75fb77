"""All that a server needs to know of an experiment, as plain data. A worker finds it for users' code."""

from contextlib import closing, suppress
from functools import cache
from typing import Any, Self

from pydantic import BaseModel

from rlcore import references, registry
from rlcore.envs import catalog
from rlcore.envs.layouts import Layout
from rlcore.envs.recorded import RECORDED
from rlcore.envs.spaces import ActionCodec, in_words
from rlcore.errors import CodeError, Problem, SpecError
from rlcore.needs import Needs, needs, script_needs
from rlcore.protocols import Algorithm
from rlcore.spec import trust
from rlcore.spec.derive import Fork, forked, forked_script
from rlcore.spec.experiment import ExperimentSpec
from rlcore.spec.facts import AlgorithmFacts
from rlcore.spec.plan import Plan
from rlcore.spec.resolve import Misfit, fitting, preset_name, resolve, world_of
from rlcore.spec.script import resolve_script


class Forking(BaseModel):
    plan: dict[str, Any]
    step: int
    changes: Fork


class Question(BaseModel):
    """An experiment as typed, or a fork. One that names no algorithm learns which would fit."""

    experiment: dict[str, Any] = {}
    fork: Forking | None = None

    @property
    def spec(self) -> dict[str, Any]:
        return dict(self.fork.plan["spec"]) if self.fork else trust.lowered(self.experiment)


class Findings(BaseModel):
    problems: list[Problem] = []
    traceback: str = ""
    misfit: bool = False
    """All that is wrong is that the algorithm cannot handle the environment's spaces."""
    algorithm: AlgorithmFacts | None = None
    fitting: list[str] = []
    """With the recommended one first."""
    preset: str = ""
    """The name that a preset for this environment has."""
    observation_space: str = ""
    action_space: str = ""
    layout: Layout | None = None
    continuous_actions: int = 0
    plan: dict[str, Any] = {}
    """A run's plan, but with all the seeds in its spec."""
    needs: Needs | None = None

    @property
    def spec(self) -> dict[str, Any]:
        return dict(self.plan["spec"])

    def sound(self) -> Self:
        if self.traceback:
            raise CodeError(self.problems[0], self.traceback)
        if self.problems:
            raise SpecError(*self.problems)
        return self


def examine(question: Question, rehearse: bool = False) -> Findings:
    """With `rehearse`, it also builds the algorithm and takes a step in the environment."""
    findings = Findings()
    try:
        if trust.is_script(question.spec):
            _examine_script(question, findings)
        elif references.is_trusted():
            with references.blamed("params", "The settings cannot be checked"):
                _examine_training(question, findings, rehearse)
        else:
            _examine_training(question, findings, rehearse)
    except SpecError as error:
        findings.problems = list(error.problems)
        findings.misfit = all(isinstance(problem, Misfit) for problem in error.problems)
        findings.traceback = error.traceback if isinstance(error, CodeError) else ""
    return findings


def _examine_script(question: Question, findings: Findings) -> None:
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


def _examine_training(question: Question, findings: Findings, rehearse: bool) -> None:
    name = question.spec.get("algorithm")
    # Even for a spec that is refused, so that its form can be shown. `resolve` reports a fault here.
    with suppress(SpecError):
        findings.algorithm = algorithm_facts(name) if isinstance(name, str) else None
        if name is None:
            world = world_of(question.spec)
            findings.fitting = [algorithm.name for algorithm in fitting(catalog.inspect(world))]
            findings.preset = preset_name(world)
    if fork := question.fork:
        plan = forked(Plan.model_validate(fork.plan), fork.step, fork.changes)
        spec = plan.spec
    else:
        spec = resolve(question.experiment)
        plan = Plan(spec=spec.model_copy(update={"seeds": spec.seeds[:1]}), horizon=spec.steps)
    env = catalog.inspect(spec)
    findings.observation_space = in_words(env.observation_space)
    findings.action_space = in_words(env.action_space)
    findings.layout = Layout.of(env)
    findings.continuous_actions = ActionCodec(env.action_space).continuous
    # A probe sees no GPU, and code that requires one may take it for granted.
    if rehearse and spec.resources.device != "cuda":
        _rehearse(spec, plan, env)
    findings.plan = plan.model_dump(mode="json") | {"spec": spec.model_dump(mode="json")}
    findings.needs = needs(spec)


def algorithm_facts(name: str) -> AlgorithmFacts:
    algorithm = registry.find_algorithm(name)
    return _facts(algorithm, name.strip() if references.is_reference(name) else algorithm.name)


@cache
def _facts(algorithm: type[Algorithm], name: str) -> AlgorithmFacts:
    return AlgorithmFacts.of(algorithm, name)


def _rehearse(spec: ExperimentSpec, plan: Plan, facts: catalog.EnvFacts) -> None:
    from rlcore.agent import Agent

    with references.blamed("env", f"{spec.env} cannot take a step"), closing(catalog.maker(spec)()) as env:
        env.reset(seed=plan.seed)
        if spec.env != RECORDED:
            env.step(env.action_space.sample())
    with references.blamed("algorithm", f"{spec.algorithm} cannot be built"):
        Agent(plan, facts.observation_space, facts.action_space).algorithm.state_dict()["networks"]
