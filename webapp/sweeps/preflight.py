"""Checks a sweep as it was typed, fills in its defaults and works out its size, before any launch."""

import math
import re
import tempfile
import zipfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from django.conf import settings

from rlcore.core.errors import CodeError, Problem, SpecError, spec_error
from rlcore.core.fields import Count, StrictModel, normalize_keys, validate
from rlcore.planning.descriptions import FieldDescription
from rlcore.planning.validation import ValidationRequest, ValidationResult
from rlcore.spec import own_code
from webapp.accounts.models import User
from webapp.analysis.scores import EPISODES_IN_A_SCORE
from webapp.code.models import Code
from webapp.core.storage import store
from webapp.runs import inputs, validation
from webapp.runs.footprint import storage_warnings
from webapp.sweeps import space
from webapp.sweeps.models import Sweep
from webapp.sweeps.space import Axis, Values
from webapp.sweeps.spec import MAX_RUNGS, MAX_TRIALS, SearchSpec, SweepSize, size_of

BATCH_WITHOUT_HALVING = 8
MAX_CHECKS = 3000
CANNOT_RESUME = (
    "If it resumes from files of its own, name them in checkpoint_files. Or use a grid, random search or TPE "
    "with no halving."
)
# The ways in which a script that knows rldeck saves.
_SAVES = re.compile(rb"should_save|\.saved\(|\.first_step|RLDECK_FILES")


class CheckedSweep(NamedTuple):
    sweep: Sweep
    """Not saved, and in no project yet."""
    size: SweepSize
    trial_result: ValidationResult
    """The validation of one of its trials."""


class _Budget(StrictModel):
    steps: Count | None = None


def check(user: User, data: dict[str, Any], timeout: float = validation.TIMEOUT_SECONDS) -> CheckedSweep:
    try:
        experiment = inputs.pinned(user, normalize_keys(data))
    except ValueError as error:
        raise spec_error("", str(error)) from None
    if "sweep" not in experiment:
        raise spec_error("sweep", "Is required: it says what to vary.")
    search = validate(SearchSpec, experiment.pop("sweep"), "sweep")
    given_search = set(search.model_fields_set)
    axes = space.read_axes(search.space, any_case=not own_code.is_script(experiment))
    if steps := validate(_Budget, {"steps": experiment.get("steps")}).steps:
        experiment["steps"] = steps
    search = _with_stages(search, axes, steps)
    rungs = search.rungs(steps)
    _give_defaults(experiment, rungs)

    # The ends of a range can be tried only once it is known which hyperparameters take whole numbers.
    cells = _cells(axes)
    first = {axis.key: axis.corners[0] for axis in axes}
    requests = [ValidationRequest(experiment=space.applied(experiment, first | cell)) for cell in cells]
    fields = [pair for result in validation.validate_all(user, requests, timeout) for pair in _fields(result)]
    axes = [
        axis.settled(any(key == axis.key and field.whole_number for key, field in fields)) for axis in axes
    ]
    search = _with_trials(search, axes)
    if search.method == "pbt":
        _check_forkable(axes, {key for key, field in fields if field.shapes_state})

    valid, incompatible = _try_corners(user, experiment, axes, cells, timeout)
    spec = valid.spec
    if (score := spec.get("evaluation", {}).get("score")) and "metric" not in given_search:
        search = search.model_copy(update={"metric": f"eval/{score}"})
    check_scorable(search, spec, rungs, "sweep.metric")
    if rungs and own_code.is_script(spec):
        valid.warnings += _check_resumable(search, spec)
    if search.method == "pbt" and "stopping" in spec:
        raise spec_error("stopping", "A population's members must all reach each generation. Leave it out.")
    if incompatible and search.method != "grid":
        raise spec_error("sweep.space.algorithm", incompatible[0][1])
    size = size_of(
        search, _groups(search, axes, [cell for cell, _ in incompatible]), len(spec["seeds"]), steps, rungs
    )
    check_limit(size.runs)
    valid.warnings += storage_warnings(valid, size.runs)
    sweep = Sweep(
        owner=user,
        name=spec["name"] if "name" in experiment else _name(spec, axes),
        experiment=space.storable(experiment, ""),
        code_id=spec.get("code"),
        search_json=search.model_copy(update={"space": {}}).model_dump(mode="json"),
        axes_json=[axis.model_dump(mode="json") for axis in axes],
        seeds=spec["seeds"],
        steps=steps,
        rungs=rungs,
    )
    return CheckedSweep(
        sweep, size.model_copy(update={"skipped": [cause for _, cause in incompatible]}), valid
    )


def _fields(result: ValidationResult) -> Iterator[tuple[str, FieldDescription]]:
    """The hyperparameters of its algorithm and its extensions, by their keys in a search space."""
    for field in result.algorithm.hyperparameters if result.algorithm else ():
        yield f"params.{field.name}", field
    for extension in result.extensions:
        yield from (
            (f"extensions.{extension.name}.{field.name}", field) for field in extension.hyperparameters
        )


def check_limit(runs: int) -> None:
    if runs > settings.MAX_SWEEP_RUNS:
        raise spec_error(
            "sweep",
            f"It would make {runs:,} runs, over the limit of {settings.MAX_SWEEP_RUNS:,} for a sweep.",
        )


def check_generations(search: SearchSpec, steps: int) -> None:
    every = search.population.every or 0
    if not every or steps % every or not 1 < steps // every <= MAX_RUNGS:
        raise spec_error(
            "sweep.population.every", f"Must divide steps into 2 to {MAX_RUNGS} equal generations."
        )


def default_window(metric: str) -> int:
    return EPISODES_IN_A_SCORE if metric.startswith("episode/") else 1


def _with_stages(search: SearchSpec, axes: list[Axis], steps: int | None) -> SearchSpec:
    ranges = [axis.key for axis in axes if axis.range and not axis.range.count]
    method = search.method if search.method != "auto" else "tpe" if ranges else "grid"
    if method == "grid" and ranges:
        raise spec_error(
            f"sweep.space.{ranges[0]}", "A grid needs a list of values, or a range with a count."
        )
    if method != "grid" and any(axis.key == "env" for axis in axes):
        raise spec_error(
            "sweep.space.env", "Returns on different environments cannot be compared. Use a grid."
        )
    if not steps and (search.halving or method == "pbt"):
        raise spec_error("steps", "Is required, so that trials can be scored on the way.")
    filled: dict[str, Any] = {
        "method": method,
        "last": search.last or default_window(search.metric),
    }
    if method == "pbt" and steps:
        if search.halving:
            raise spec_error(
                "sweep.halving", "A population replaces its worst members instead. Leave this out."
            )
        every = search.population.every or steps // 10
        filled["population"] = search.population.model_copy(update={"every": every})
        check_generations(search.model_copy(update=filled), steps)
    elif "population" in search.model_fields_set:
        raise spec_error("sweep.population", "Is for method: pbt.")
    if (halving := search.halving) and steps:
        if (first := halving.first or max(steps // halving.factor**2, 1)) >= steps:
            raise spec_error("sweep.halving.first", f"Must be below the {steps:,} steps of a whole trial.")
        filled["halving"] = halving.model_copy(update={"first": first})
    if method == "tpe":
        filled["batch"] = search.batch or (halving.factor**2 if halving else BATCH_WITHOUT_HALVING)
    elif search.batch:
        raise spec_error("sweep.batch", "Is for method: tpe.")
    return search.model_copy(update=filled)


def _with_trials(search: SearchSpec, axes: list[Axis]) -> SearchSpec:
    if search.method != "grid":
        if (search.trials or 0) < 1 + (search.method == "pbt"):
            raise spec_error("sweep.trials", "Say how many to try. A population needs 2 or more.")
        return search
    if (cells := math.prod(len(axis.choices) for axis in axes)) > MAX_TRIALS:
        raise spec_error(
            "sweep.space", f"The grid has {cells:,} cells, over the limit of {MAX_TRIALS:,} trials."
        )
    if search.trials not in (None, cells):
        raise spec_error(
            "sweep.trials", f"The grid has {cells:,} cells. Leave this out, or give method: random."
        )
    return search.model_copy(update={"trials": cells})


def _give_defaults(experiment: dict[str, Any], rungs: list[int]) -> None:
    """Sets an evaluation at each rung, and no more snapshots than the search needs."""
    defaults: dict[str, dict[str, object]] = {"snapshots": {"keep": "last"}}
    if rungs and not own_code.is_script(experiment):
        defaults["evaluation"] = {"every": rungs[0]}
    for group, values in defaults.items():
        if isinstance(given := experiment.get(group, {}), dict):
            experiment[group] = {
                key: values[key] for key in values.keys() - own_code.lowercase_keys(given)
            } | given


def _cells(axes: list[Axis]) -> list[Values]:
    """Each pair of an algorithm and an environment."""
    named = [axis for axis in axes if axis.key in ("algorithm", "env")]
    if math.prod(len(axis.choices) for axis in named) > MAX_TRIALS or any(axis.range for axis in named):
        raise spec_error(
            "sweep.space", f"Give algorithm and env as lists, with {MAX_TRIALS:,} pairs at most."
        )
    return list(space.grid(named))


def _try_corners(
    user: User, experiment: dict[str, Any], axes: list[Axis], cells: list[Values], timeout: float
) -> tuple[ValidationResult, list[tuple[Values, str]]]:
    """Validates each value of each axis, on each cell. Gives one valid trial, and the incompatible cells."""
    first = {axis.key: axis.corners[0] for axis in axes}
    others = [{axis.key: value} for axis in axes if axis.key not in cells[0] for value in axis.corners[1:]]
    tried = [(cell, first | cell | change) for change in [{}, *others] for cell in cells][:MAX_CHECKS]
    requests = [ValidationRequest(experiment=space.applied(experiment, values)) for _, values in tried]
    valid, incompatible = None, {}
    for (cell, _), result in zip(tried, validation.validate_all(user, requests, timeout), strict=True):
        if result.incompatible and cell:
            incompatible[str(cell)] = cell, result.problems[0].message
        elif result.problems:
            problems = list(_in_the_space(result.problems, first, cell))
            raise CodeError(problems[0], result.traceback) if result.traceback else SpecError(*problems)
        else:
            valid = valid or result
    if not valid:
        raise spec_error("sweep.space", next(iter(incompatible.values()))[1])
    return valid, list(incompatible.values())


def _in_the_space(problems: list[Problem], values: Values, cell: Values) -> Iterator[Problem]:
    for field, message in problems:
        lead = f"For {cell['algorithm']}: " if "algorithm" in cell and field.startswith("params") else ""
        yield Problem(f"sweep.space.{field}" if field in values else field, lead + message)


def _check_forkable(axes: list[Axis], state_shaping: set[str]) -> None:
    for axis in axes:
        shapes_state = any(f"{axis.key}.".startswith(f"{key}.") for key in state_shaping)
        if shapes_state or not axis.key.startswith(("params.", "extensions.")):
            raise spec_error(
                f"sweep.space.{axis.key}", "A fork cannot change this, so a population cannot vary it."
            )


def check_scorable(search: SearchSpec, spec: dict[str, Any], rungs: list[int], field: str) -> None:
    if not (evaluation := spec.get("evaluation")):
        return
    if not search.metric.startswith(("episode/", "eval/", "train/", "time/")):
        raise spec_error(field, "No run has that metric. Give eval/return, episode/return or train/NAME.")
    if search.metric.startswith("eval/"):
        if not evaluation["episodes"]:
            raise spec_error(
                "evaluation.episodes", f"Must be above 0, as trials are ranked by {search.metric}."
            )
        if rungs and (not evaluation["every"] or rungs[0] % evaluation["every"]):
            raise spec_error(
                "evaluation.every", f"Must divide {rungs[0]:,}, the step at which trials are scored."
            )


def may_resume(spec: dict[str, Any]) -> bool | None:
    """Whether a script shows a way to resume. None if its code is not here to look at."""
    if spec.get("checkpoint_files") or _SAVES.search(spec["command"].encode()):
        return True
    if not spec.get("code"):
        return None
    with (
        tempfile.TemporaryDirectory() as scratch,
        store().local_copy(Code.objects.get(pk=spec["code"]).key, Path(scratch)) as path,
        zipfile.ZipFile(path) as code,
    ):
        return any(_SAVES.search(code.read(name)) for name in code.namelist() if not name.endswith(".md"))


def _check_resumable(search: SearchSpec, spec: dict[str, Any]) -> list[str]:
    """Gives a warning where only the first trial can tell."""
    if (resumes := may_resume(spec)) is not False:
        return (
            []
            if resumes
            else [f"If the script saves nothing at its first rung, the sweep pauses. {CANNOT_RESUME}"]
        )
    field = "sweep.halving" if search.halving else "sweep.method"
    raise spec_error(
        field,
        f"This stops trials and resumes the best, and nothing shows that the script can. {CANNOT_RESUME}",
    )


def _groups(search: SearchSpec, axes: list[Axis], incompatible: list[Values]) -> list[int]:
    if search.method == "grid":
        fitting = (row for row in space.grid(axes) if not any(row | cell == row for cell in incompatible))
        return list(Counter(row.get("env") for row in fitting).values())
    trials = search.trials or 0
    batch = search.batch or trials
    return [min(batch, trials - start) for start in range(0, trials, batch)]


def _name(spec: dict[str, Any], axes: list[Axis]) -> str:
    varied = {axis.key for axis in axes}
    fixed = [
        spec[key].rpartition(":")[2].lower() for key in ("algorithm", "env") if key in spec.keys() - varied
    ]
    return f"{spec['name'] if 'command' in spec else '-'.join(fixed)} sweep".strip()[:200]
