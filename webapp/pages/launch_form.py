"""The launch form, for an algorithm or a script, alone or as a sweep. It is read as a file would be."""

import json
import shlex
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from pydantic import Field as Bounds

from rlcore.core.errors import CodeError, Problem, SpecError
from rlcore.core.fields import Count, StrictModel, validate
from rlcore.core.references import is_reference
from rlcore.planning.validation import ValidationRequest, ValidationResult
from rlcore.spec import extensions, text
from rlcore.spec.experiment import (
    MAX_SEEDS,
    Evaluation,
    ExperimentSpec,
    Resources,
    Seed,
    Snapshots,
    Stopping,
    Videos,
)
from rlcore.spec.script import ScriptSpec
from webapp.accounts.models import User
from webapp.core.errors import Pending
from webapp.pages.algorithm_choices import AlgorithmChoices
from webapp.pages.algorithm_fields import AlgorithmFields, known_algorithm
from webapp.pages.extension_fields import ExtensionFields
from webapp.pages.fields import Field, as_text, collect, model_fields, place_errors
from webapp.runs import validation
from webapp.runs.footprint import Footprint
from webapp.sweeps import preflight
from webapp.sweeps.spec import HalvingSpec, PopulationSpec, SearchSpec, SweepSize

DEFAULTS = {"algorithm": "ppo", "env": "CartPole-v1"}
OWN = "own"
"""The choice of algorithm that stands for the name in `own_algorithm`."""
GROUPS: dict[str, type[StrictModel]] = {
    "evaluation": Evaluation,
    "stopping": Stopping,
    "snapshots": Snapshots,
    "videos": Videos,
    "resources": Resources,
}
OTHER = (
    "project",
    "tags",
    "priority",
    "execution",
    "env_args",
    "vector_env",
    "wrappers",
    "train_wrappers",
    "log_info",
    "action_masks",
    "frame_stack",
    "atari_preprocessing",
    "observe_task",
    "start_from",
)
UNCHANGED_SCRIPT = ("env_vars", "secrets", "checkpoint_files", "resume_args")
SEARCH = ("space", "method", "trials", "concurrency", "seed", "metric", "last", "goal", "batch")
NOT_FROM_LINKS = (
    "code",
    "own_algorithm",
    "wrappers",
    "train_wrappers",
    "env_args",
    "params.encoder_args",
    "command",
    *UNCHANGED_SCRIPT,
    "sweep.space",
    "evaluation.env",
    "evaluation.env_args",
)
MAY_NAME_CODE = ("algorithm", "env", "params.encoder", "params.optimizer", "extensions")
KEY_ORDER = tuple(
    dict.fromkeys(["name", "project", "command", *ExperimentSpec.model_fields, *UNCHANGED_SCRIPT, "sweep"])
)


class SeedRange(StrictModel):
    seed_count: Count = Bounds(
        1, ge=1, le=MAX_SEEDS, description="Number of seeds, one run each. Use 5 or more to compare."
    )
    first_seed: Seed = Bounds(0, description="First seed. The others count up from it.")


class LaunchForm:
    def __init__(self, user: User, sent: Mapping[str, Any], timeout: float, refit: bool = False) -> None:
        """Reads the form. It waits `timeout` seconds for a worker to validate a user's own code.

        With `refit`, an algorithm that the environment rules out gives way to the recommended one.
        """
        self._user, self._timeout = user, timeout
        self.script = "command" in sent
        typed = ({} if self.script else DEFAULTS) | {name: str(sent[name]).strip() for name in sent}
        self.own = typed.get("algorithm") == OWN
        self.own_algorithm = typed.get("own_algorithm", "")
        model = ScriptSpec if self.script else ExperimentSpec
        top = model_fields(model, only=("name", "code", "algorithm", "env"))
        if self.script:
            top += model_fields(model, only=("command", "steps", "params", *UNCHANGED_SCRIPT))
            next(field for field in top if field.name == "params").lines = 3
        else:
            self.offer = offer = AlgorithmChoices(user, typed)
            ruled_out = refit and offer.changed and not self.own and typed["algorithm"] not in offer.names
            if offer.recommended and (ruled_out or "algorithm" not in sent):
                typed["algorithm"] = offer.recommended
            typed["algorithm"] = self.own_algorithm if self.own else typed["algorithm"]
            description = known_algorithm(user, typed["algorithm"], typed.get("code"), timeout)
            self.algorithm = AlgorithmFields(user, description, offer.preset_names or [typed["env"]], typed)
            self.extensions = ExtensionFields(user, typed, timeout)
            top += [self.algorithm.steps, *self.algorithm.params, *self.extensions.fields]

        self._seeds = model_fields(SeedRange)
        self.groups = {
            name: model_fields(group, name) for name, group in GROUPS.items() if name in model.model_fields
        }
        others = model_fields(model, only=[name for name in OTHER if name in model.model_fields])
        self.groups["other"] = [*others, self._seeds[1]]
        self.sweep = _sweep_fields()
        grouped = [field for group in self.groups.values() for field in group]
        self.fields = {field.name: field for field in (*top, self._seeds[0], *grouped, *self.sweep)}
        for field in self.fields.values():
            field.value = typed.get(field.name, field.default)
        self.data, self.problems = self._read()
        self.validation_result: ValidationResult | None = None
        self.size: SweepSize | None = None
        self.traceback = self.pending = ""

    def _read(self) -> tuple[dict[str, Any], list[Problem]]:
        """The spec's data: only what differs from the preset and the defaults, as one would write it."""
        always = ("command",) if self.script else ("algorithm", "env", "steps")
        data, problems = collect(
            field for field in self.fields.values() if field.changed or field.name in always
        )
        seeds = {field.name: data.pop(field.name) for field in self._seeds if field.name in data}
        try:
            chosen = validate(SeedRange, seeds)
            data["seeds"] = list(range(chosen.first_seed, chosen.first_seed + chosen.seed_count))
        except SpecError as error:
            problems += error.problems
        if self.own and not is_reference(self.own_algorithm):
            problems.append(Problem("algorithm", "Name your own as module:Name, such as my_pkg.algo:MyPPO."))
        return {name: data[name] for name in KEY_ORDER if name in data}, problems

    def check(self) -> bool:
        try:
            if "sweep" in self.data:
                _, self.size, self.validation_result = preflight.check(self._user, self.data, self._timeout)
            else:
                request = ValidationRequest(experiment=self.data)
                self.validation_result = validation.validate_one(
                    self._user, request, self._timeout
                ).raise_for_problems()
        except Pending as cause:
            self.pending = str(cause)
        except SpecError as error:
            unread = {problem.field for problem in self.problems}
            self.problems += [problem for problem in error.problems if problem.field not in unread]
            self.traceback = error.traceback if isinstance(error, CodeError) else ""
        place_errors(self.fields, self.problems)
        return not (self.problems or self.pending)

    @cached_property
    def footprint(self) -> Footprint | None:
        result = self.validation_result
        return Footprint.of(result, self.size.runs if self.size else None) if result else None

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


def _sweep_fields() -> list[Field]:
    parts = [*model_fields(HalvingSpec, "sweep.halving"), *model_fields(PopulationSpec, "sweep.population")]
    space, *rest = model_fields(SearchSpec, "sweep", SEARCH)
    space.lines = 4
    for field in parts:
        field.label = field.name.removeprefix("sweep.")
    parts[0].help = "First rung of successive halving: steps before any pruning. Empty for none."
    return [space, *rest, *parts]


def as_typed(spec: dict[str, Any]) -> dict[str, str]:
    """A stored spec as the form's text, for cloning."""
    typed = {"seed_count": str(len(spec["seeds"])), "first_seed": str(min(spec["seeds"]))}
    for name, value in spec.items():
        if name in GROUPS or (name == "params" and "command" not in spec):
            typed |= {f"{name}.{key}": as_text(item) for key, item in value.items()}
        elif name == "extensions":
            typed[name] = ", ".join(entry["name"] for entry in value)
            for short, args in extensions.args_by_short_name(value).items():
                typed |= {f"{name}.{short}.{key}": as_text(item) for key, item in args.items()}
        else:
            typed[name] = as_text(value, name)
    if "command" not in spec and is_reference(spec["algorithm"]):
        typed |= {"algorithm": OWN, "own_algorithm": spec["algorithm"]}
    return typed


def linked(query: Mapping[str, Any]) -> dict[str, str]:
    """A link's query as form values, less all that names code or a file, since anyone can send a link."""
    typed = {name: str(query[name]) for name in query if name not in NOT_FROM_LINKS}
    plain = {name: value for name, value in typed.items() if not _may_name_code(name, value)}
    return plain | ({"command": ""} if "command" in query else {})


def _may_name_code(field: str, typed: str) -> bool:
    """YAML can spell a colon with a backslash."""
    return is_reference(field) or (
        field.strip().lower() in MAY_NAME_CODE and (is_reference(typed) or "\\" in typed)
    )
