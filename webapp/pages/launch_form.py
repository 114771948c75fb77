"""The launch form, for an algorithm or a script, alone or as a sweep. It is read as a file would be.

A field's value is only ever what was typed. What follows from that is its default, which is derived anew.
"""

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
from rlcore.spec.own_code import lowercase_keys
from rlcore.spec.script import ScriptSpec, unknown_placeholders
from webapp.accounts import idempotency
from webapp.accounts.models import User
from webapp.core.errors import Pending
from webapp.pages.algorithm_choices import AlgorithmChoices
from webapp.pages.algorithm_fields import AlgorithmFields, known_algorithm
from webapp.pages.extension_fields import ExtensionFields
from webapp.pages.fields import Field, as_text, collect, model_fields, place_errors
from webapp.projects import access
from webapp.runs import inputs, validation
from webapp.runs.footprint import Footprint
from webapp.runs.workload import Workload
from webapp.sweeps import preflight
from webapp.sweeps.spec import HalvingSpec, PopulationSpec, SearchSpec, SweepSize

DEFAULT_ALGORITHM, DEFAULT_ENV = "ppo", "CartPole-v1"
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
    *("project", "tags", "priority", "execution", "env_args", "vector_env", "wrappers", "train_wrappers"),
    *("log_info", "action_masks", "frame_stack", "atari_preprocessing", "observe_task", "observe_state"),
    "start_from",
)
UNCHANGED_SCRIPT = ("env_vars", "secrets", "checkpoint_files", "resume_args")
SEARCH = ("space", "method", "trials", "concurrency", "seed", "metric", "last", "goal", "batch")
KEY_ORDER = tuple(
    dict.fromkeys(["name", "project", "command", *ExperimentSpec.model_fields, *UNCHANGED_SCRIPT, "sweep"])
)
# A script's are only labels, so they are kept apart from those of the other tab.
SCRIPT_LABELS = {"script_algorithm": "algorithm", "script_env": "env"}
TIMES_THE_PRESET = 100


class SeedRange(StrictModel):
    seed_count: Count = Bounds(
        1, ge=1, le=MAX_SEEDS, description="Number of seeds, one run each. Use 5 or more to compare."
    )
    first_seed: Seed = Bounds(0, description="First seed. The others count up from it.")


class LaunchForm:
    def __init__(self, user: User, sent: Mapping[str, Any], timeout: float) -> None:
        """Reads the form. It waits `timeout` seconds for a worker to validate a user's own code."""
        self._user, self._timeout = user, timeout
        self._typed = typed = {name: str(sent[name]).strip() for name in sent}
        self.tab, self.script = _tab_of(typed)
        model = ScriptSpec if self.script else ExperimentSpec
        top = model_fields(model, only=("name", "code"))
        top += self._script_fields() if self.script else self._algorithm_fields()
        self._seeds = model_fields(SeedRange)
        self.groups = {
            name: model_fields(group, name) for name, group in GROUPS.items() if name in model.model_fields
        }
        others = model_fields(model, only=[name for name in OTHER if name in model.model_fields])
        self.groups["other"] = [*others, self._seeds[1]]
        self.sweep = _sweep_fields() if self.tab == "sweep" else []
        grouped = [field for group in self.groups.values() for field in group]
        self.fields = {field.name: field for field in (*top, self._seeds[0], *grouped, *self.sweep)}
        self.fields["project"].default = access.default_project(user)
        for field in self.fields.values():
            field.value = typed.get(field.name, "")
        self.data, self.problems = self._read()
        self.validation_result: ValidationResult | None = None
        self.size: SweepSize | None = None
        self.traceback = self.pending = ""

    def _script_fields(self) -> list[Field]:
        command, params, *rest = model_fields(
            ScriptSpec, only=("command", "params", "steps", *UNCHANGED_SCRIPT)
        )
        params.lines = 3
        labels = model_fields(ScriptSpec, only=SCRIPT_LABELS.values())
        for field, name in zip(labels, SCRIPT_LABELS, strict=True):
            field.name = name
        return [command, params, *rest, *labels]

    def _algorithm_fields(self) -> list[Field]:
        typed, (algorithm, env) = self._typed, model_fields(ExperimentSpec, only=("algorithm", "env"))
        ticked_for_them = typed.get("derived_algorithm", "")
        if typed.get("algorithm") == ticked_for_them:
            del typed["algorithm"]
        self.own, self.own_algorithm = typed.get("algorithm") == OWN, typed.get("own_algorithm", "")
        self.offer = AlgorithmChoices(self._user, typed | {"env": typed.get("env") or DEFAULT_ENV})
        algorithm.default, env.default = (
            self.offer.recommended or ticked_for_them or DEFAULT_ALGORITHM,
            DEFAULT_ENV,
        )
        self.ticked = typed.get("algorithm") or algorithm.default
        name = self.own_algorithm if self.own else self.ticked
        description = known_algorithm(self._user, name, typed.get("code"), self._timeout)
        self.algorithm = AlgorithmFields(self._user, description, self.offer.preset_names, typed)
        self.ticked = OWN if self.own else self.algorithm.name or self.ticked
        self.offer.include(self.ticked)
        self.extensions = ExtensionFields(self._user, typed, self._timeout)
        return [algorithm, env, self.algorithm.steps, *self.algorithm.params, *self.extensions.fields]

    def _read(self) -> tuple[dict[str, Any], list[Problem]]:
        """The spec's data as one would write it: what was typed, and what a spec must have."""
        required = {"command"} if self.script else {"algorithm", "env", "steps"}
        required |= {"sweep.space"} | ({"project"} if self.fields["project"].default != "default" else set())
        data, problems = collect(
            field for field in self.fields.values() if field.value or field.name in required
        )
        data |= {key: data.pop(name) for name, key in SCRIPT_LABELS.items() if name in data}
        seeds = {field.name: data.pop(field.name) for field in self._seeds if field.name in data}
        try:
            chosen = validate(SeedRange, seeds)
            data["seeds"] = list(range(chosen.first_seed, chosen.first_seed + chosen.seed_count))
        except SpecError as error:
            problems += error.problems
        if not self.script and self.own:
            data["algorithm"] = self.own_algorithm
            if not is_reference(self.own_algorithm):
                problems.append(
                    Problem("algorithm", "Name your own as module:Name, such as my_pkg.algo:MyPPO.")
                )
        return {name: data[name] for name in KEY_ORDER if name in data}, problems

    @property
    def is_blank(self) -> bool:
        """A tab that has just been opened is not told what it lacks."""
        return any(not self.fields[name].value for name in self.fields.keys() & {"command", "sweep.space"})

    @property
    def given(self) -> dict[str, Any]:
        """Its data without the budget, if that is only the preset's."""
        return {
            name: value for name, value in self.data.items() if name != "steps" or self.fields[name].value
        }

    def check(self) -> bool:
        try:
            if self.sweep:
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
        if self.validation_result:
            self._show_derived(self.validation_result.spec)
        place_errors(self.fields, self.problems)
        return not (self.problems or self.pending)

    def _show_derived(self, spec: dict[str, Any]) -> None:
        for name, value in as_typed(spec).items():
            if (field := self.fields.get(name)) and not field.value and not (self.sweep and name == "name"):
                field.default = value
        for key in self.data.get("sweep", {}).get("space") or () if self.sweep else ():
            if field := self.fields.get(key) or self.fields.get(f"params.{key}"):
                field.default = "from the search space"
        # A file may have braces that are meant for its program, and is only warned.
        if self.script and (mistakes := unknown_placeholders(spec)) and self.validation_result:
            self.problems += [Problem("command", mistake) for mistake in mistakes]
            self.validation_result.warnings = []

    @property
    def previewed(self) -> str:
        """It differs if the same fields would now launch something else."""
        spec = self.validation_result.spec if self.validation_result else None
        return idempotency.digest(inputs.unpinned(spec)) if spec else ""

    def _not_shown(self) -> dict[str, str]:
        shown = self.fields.keys() | (set() if self.script else {"own_algorithm"})
        ours, focused = {*KEY_ORDER, *SCRIPT_LABELS, "own_algorithm"}, self._typed.get("focused")
        return {
            name: value
            for name, value in self._typed.items()
            if name not in shown and name.partition(".")[0] in ours and (value or name == focused)
        }

    @cached_property
    def unused(self) -> list[Field]:
        """What was typed for another algorithm or extension. It is kept, and not launched."""
        return [
            Field(name, "", "", name.removeprefix("params."), value=value)
            for name, value in self._not_shown().items()
            if not self.script and name.startswith(("params.", "extensions.", "dataset"))
        ]

    @property
    def of_other_tabs(self) -> dict[str, str]:
        unused = {field.name for field in self.unused}
        kept = {name: value for name, value in self._not_shown().items() if name not in unused}
        if kept.get("algorithm") == self._typed.get("derived_algorithm", ""):
            del kept["algorithm"]
        return kept

    @cached_property
    def footprint(self) -> Footprint | None:
        result = self.validation_result
        return Footprint.of(result, self.size.runs if self.size else None) if result else None

    @cached_property
    def workload(self) -> Workload | None:
        if not (self.validation_result and (spec := self.validation_result.spec)["steps"]):
            return None
        runs = self.size.runs if self.size else len(spec["seeds"])
        return Workload.of(self._user, spec, runs, (self.size and self.size.steps) or runs * spec["steps"])

    @property
    def times_the_preset(self) -> int | None:
        """For a budget so large that it is probably a slip."""
        if self.script or not self.validation_result:
            return None
        times: int = self.validation_result.spec["steps"] // int(self.algorithm.steps.default)
        return times if times >= TIMES_THE_PRESET else None

    @property
    def shows_groups(self) -> bool:
        return any(field.value or field.error for group in self.groups.values() for field in group)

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


def _tab_of(typed: dict[str, str]) -> tuple[str, bool]:
    """The tab, and whether its runs are a script's. A link or a clone names none."""
    if (tab := typed.get("tab")) in ("algorithm", "script", "sweep"):
        return tab, (typed.get("runs") if tab == "sweep" else tab) == "script"
    is_script = "command" in typed
    is_sweep = "sweep" in typed or any(name.startswith("sweep.") and typed[name] for name in typed)
    typed.pop("sweep", None)
    return "sweep" if is_sweep else "script" if is_script else "algorithm", is_script


def _sweep_fields() -> list[Field]:
    parts = [*model_fields(HalvingSpec, "sweep.halving"), *model_fields(PopulationSpec, "sweep.population")]
    space, *rest = model_fields(SearchSpec, "sweep", SEARCH)
    space.lines = 4
    for field in parts:
        field.label = field.name.removeprefix("sweep.")
    parts[0].help = "First rung of successive halving: steps before any pruning. Empty for none."
    return [space, *rest, *parts]


def as_typed(spec: Mapping[str, Any]) -> dict[str, str]:
    """A spec, whole or as it was given, as the form's text. Its seeds are left out."""
    typed, given = dict[str, str](), lowercase_keys(spec)
    for name, value in given.items():
        if isinstance(value, dict) and (name in GROUPS or (name == "params" and "command" not in given)):
            typed |= {f"{name}.{key}": as_text(item) for key, item in lowercase_keys(value).items()}
        elif name == "extensions":
            typed[name] = ", ".join(entry["name"] for entry in extensions.entries(value))
            for short, args in extensions.args_by_short_name(value).items():
                typed |= {
                    f"{name}.{short}.{key}": as_text(item) for key, item in lowercase_keys(args).items()
                }
        elif name != "seeds":
            typed[name] = as_text(value, name)
    if "command" in given:
        typed |= {name: typed.pop(key) for name, key in SCRIPT_LABELS.items() if key in typed}
    elif is_reference(typed.get("algorithm")):
        typed |= {"algorithm": OWN, "own_algorithm": typed["algorithm"]}
    return typed
