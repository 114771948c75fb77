"""The launch form: generated from an algorithm's `Config`, and read back as a file's spec would be."""

import json
import shlex
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic import Field as Bounds

from rlcore import registry
from rlcore.envs import catalog
from rlcore.errors import Problem, SpecError
from rlcore.protocols import Algorithm
from rlcore.spec import text
from rlcore.spec.experiment import MAX_SEEDS, Evaluation, ExperimentSpec, Resources, Seed, Snapshots, Videos
from rlcore.spec.fields import Count, Settings, validate
from rlcore.spec.resolve import resolve
from webapp.pages.fields import Field, as_text, collect, model_fields, place_errors

DEFAULTS = {"algorithm": "ppo", "env": "CartPole-v1"}
STEPS_WITHOUT_PRESET = 1_000_000
GROUPS: dict[str, type[Settings]] = {
    "evaluation": Evaluation,
    "snapshots": Snapshots,
    "videos": Videos,
    "resources": Resources,
}
OTHER = ("project", "tags", "priority", "execution", "env_args")
ALWAYS_GIVEN = ("algorithm", "env", "steps")


class SeedRange(Settings):
    seed_count: Count = Bounds(1, ge=1, le=MAX_SEEDS, description="One run each. Use 5 or more to compare.")
    first_seed: Seed = Bounds(0, description="Seeds count up from this one.")


class LaunchForm:
    def __init__(self, typed: Mapping[str, Any]) -> None:
        typed = DEFAULTS | {name: str(typed[name]).strip() for name in typed}
        algorithm = _known_algorithm(typed["algorithm"])
        self.algorithm = algorithm.name
        env = _known_env(typed["env"])
        self.preset_env = env if env in algorithm.presets else None
        self.shown = f"{algorithm.name} {self.preset_env or ''}".strip()
        """Names the preset that the fields hold. It comes back with the form."""
        self.preset_changed = typed.get("shown", self.shown) != self.shown
        if self.preset_changed:
            typed = _without_old_preset(typed, algorithm)

        top = model_fields(ExperimentSpec, only=("name", "algorithm", "env"))
        self.params = _preset_fields(algorithm, env)
        self.steps = self.params.pop(0)
        self.groups = {name: model_fields(model, name) for name, model in GROUPS.items()}
        self._seeds = model_fields(SeedRange)
        self.groups["other"] = [*model_fields(ExperimentSpec, only=OTHER), self._seeds[1]]
        grouped = [field for group in self.groups.values() for field in group]
        self.fields = {
            field.name: field for field in (*top, self.steps, self._seeds[0], *self.params, *grouped)
        }
        for field in self.fields.values():
            field.value = typed.get(field.name, field.default)
        self.data, self.problems = self._read()

    def _read(self) -> tuple[dict[str, Any], list[Problem]]:
        """Only what differs from the preset and the defaults, as one would write it by hand."""
        given = [field for field in self.fields.values() if field.changed or field.name in ALWAYS_GIVEN]
        data, problems = collect(given)
        seeds = {field.name: data.pop(field.name) for field in self._seeds if field.name in data}
        try:
            chosen = validate(SeedRange, seeds)
            data["seeds"] = list(range(chosen.first_seed, chosen.first_seed + chosen.seed_count))
        except SpecError as error:
            problems += error.problems
        return {name: data[name] for name in ExperimentSpec.model_fields if name in data}, problems

    def check(self) -> bool:
        try:
            resolve(self.data)
        except SpecError as error:
            unread = {problem.field for problem in self.problems}
            self.problems += [problem for problem in error.problems if problem.field not in unread]
        place_errors(self.fields, self.problems)
        return not self.problems

    @property
    def advanced_errors(self) -> bool:
        return any(field.error for field in self.params if not field.basic)

    @property
    def group_errors(self) -> bool:
        return any(field.error for group in self.groups.values() for field in group)

    def yaml(self) -> str:
        return text.to_yaml(self.data)

    def curl(self, url: str) -> str:
        body = shlex.quote(json.dumps(self.data, ensure_ascii=False, default=str))
        lines = [
            f"curl {shlex.quote(url)}",
            '-H "Authorization: Bearer $RLDECK_TOKEN"',
            '-H "Content-Type: application/json"',
            f"-d {body}",
        ]
        return " \\\n  ".join(lines)


def as_typed(spec: dict[str, Any]) -> dict[str, str]:
    """A stored spec as the form's text, for cloning."""
    typed = {"seed_count": str(len(spec["seeds"])), "first_seed": str(min(spec["seeds"]))}
    for name, value in spec.items():
        if name in (*GROUPS, "params"):
            typed |= {f"{name}.{key}": as_text(item) for key, item in value.items()}
        else:
            typed[name] = as_text(value, name)
    return typed


def _known_algorithm(name: str) -> type[Algorithm]:
    with suppress(SpecError):
        return registry.find_algorithm(name)
    return registry.find_algorithm(DEFAULTS["algorithm"])


def _known_env(name: str) -> str:
    with suppress(SpecError):
        return catalog.find_env(name)
    return name


def _preset_fields(algorithm: type[Algorithm], env: str) -> list[Field]:
    """The budget, then the algorithm's settings, with the preset's values as their defaults."""
    preset = algorithm.presets.get(env)
    values = validate(algorithm.Config, preset.params if preset else {}).model_dump(mode="json")
    steps, *params = *model_fields(ExperimentSpec, only=["steps"]), *model_fields(algorithm.Config, "params")
    steps.default = str(preset.steps if preset else STEPS_WITHOUT_PRESET)
    for field in params:
        field.default = as_text(values[field.label])
    return [steps, *params]


def _without_old_preset(typed: dict[str, str], algorithm: type[Algorithm]) -> dict[str, str]:
    """Keeps what the user typed over the old preset, except another algorithm's settings."""
    name, _, env = typed["shown"].partition(" ")
    stale = {
        field.name
        for field in _preset_fields(_known_algorithm(name), env)
        if typed.get(field.name) == field.default or (name != algorithm.name and field.name != "steps")
    }
    return {key: value for key, value in typed.items() if key not in stale}
