"""What a user can do with a benchmark. The pages and the API both come through here."""

import itertools
from typing import Any, NamedTuple

from django.db import transaction
from django.utils import timezone
from pydantic import BaseModel, Field

from rlcore.core.errors import CodeError, Problem, SpecError, spec_error, suggestion
from rlcore.core.fields import Count, StrictModel, validate
from rlcore.planning.validation import ValidationRequest, ValidationResult
from rlcore.spec.experiment import MAX_SEEDS, Label
from webapp.accounts import idempotency
from webapp.accounts.models import User
from webapp.analysis import reference_scores
from webapp.audit import audit_log
from webapp.benchmarks import spec
from webapp.benchmarks.models import Benchmark, Cell
from webapp.benchmarks.spec import CellSpec, MatrixSpec, Scoring
from webapp.core.errors import Conflict
from webapp.jobs.models import ACTIVE, State
from webapp.metrics import names
from webapp.people.members import get_or_create_project
from webapp.runs import bulk, inputs, launch, lifecycle, validation
from webapp.runs.footprint import storage_warnings
from webapp.runs.models import COLOURS, BulkAction, Run
from webapp.runs.selection import MAX_COMPARED

RERUN = (State.FAILED, State.CANCELLED)


class MoreSeeds(StrictModel):
    seeds: Count = Field(ge=1, le=MAX_SEEDS, description="Number of seeds to add to every cell.")


class BenchmarkSize(BaseModel):
    cells: int
    runs: int
    steps: int = Field(description="Steps over all runs.")
    warnings: list[str] = Field(description="With the reasons why cells are left out.")


class _Name(BaseModel):
    name: Label = "benchmark"


class Checked(NamedTuple):
    benchmark: Benchmark
    """Not saved, and in no project yet."""
    cells: list[tuple[CellSpec, ValidationResult]]
    size: BenchmarkSize


def check(user: User, data: dict[str, Any]) -> Checked:
    shared, matrix = spec.read(data)
    typed = list(spec.cells(shared, matrix))
    results = validation.validate_all(user, [ValidationRequest(experiment=cell.experiment) for cell in typed])
    cells = list(zip(typed, results, strict=True))
    valid = [(cell, result) for cell, result in cells if not result.problems]
    variants, envs = {cell.variant for cell, _ in valid}, {cell.env for cell, _ in valid}
    for cell, result in cells:
        if result.problems and not (result.incompatible and cell.variant in variants and cell.env in envs):
            problems = [_in_cell(problem, cell, matrix) for problem in result.problems]
            raise CodeError(problems[0], result.traceback) if result.traceback else SpecError(*problems)
    _check_scoring(matrix, specs := [result.spec for _, result in valid])
    seeds = valid[0][1].spec["seeds"]
    _check_limit(runs := len(valid) * len(seeds))
    warnings = [
        f"{cell.variant} is left out on {cell.env}. {result.problems[0].message}"
        for cell, result in cells
        if result.problems
    ]
    warnings += dict.fromkeys(warning for _, result in valid for warning in result.warnings)
    warnings += storage_warnings(valid[0][1], runs)
    steps = len(seeds) * sum(result.spec["steps"] or 0 for _, result in valid)
    scoring = matrix.model_dump(mode="json", include=set(Scoring.model_fields), exclude_defaults=True)
    if "metric" not in scoring and all(one.get("evaluation", {}).get("episodes") for one in specs):
        # Fixed, or one seed that fails before its first evaluation would change it for all.
        scores = {one["evaluation"].get("score") or "return" for one in specs}
        scoring["metric"] = f"eval/{scores.pop()}" if len(scores) == 1 else names.EVAL_RETURN
    benchmark = Benchmark(owner=user, name=validate(_Name, shared).name, seeds=seeds, scoring=scoring)
    return Checked(
        benchmark, cells, BenchmarkSize(cells=len(valid), runs=runs, steps=steps, warnings=warnings)
    )


def _in_cell(problem: Problem, cell: CellSpec, matrix: MatrixSpec) -> Problem:
    listed = "benchmark.algorithms" if cell.variant in matrix.algorithms else "benchmark.variants"
    field = {"env": "benchmark.envs", "algorithm": listed}.get(problem.field, problem.field)
    return Problem(field, f"For {cell.variant} on {cell.env}: {problem.message}")


def _check_scoring(matrix: MatrixSpec, specs: list[dict[str, Any]]) -> None:
    envs = {str(one.get("env")) for one in specs}
    if isinstance(matrix.bounds, str):
        if lacking := sorted(env for env in envs if not reference_scores.bounds(env)):
            raise spec_error(
                "benchmark.bounds", f"Published scores are for Atari-57, and not for {lacking[0]}."
            )
        if matrix.metric not in (None, names.EPISODE_RETURN, names.EVAL_RETURN):
            raise spec_error(
                "benchmark.bounds", f"Published scores are returns, and {matrix.metric} is not one."
            )
        return
    for env, (low, high) in matrix.bounds.items():
        if env not in envs:
            raise spec_error("benchmark.bounds", f"{env} is not among envs. {suggestion(env, envs)}")
        if low == high:
            raise spec_error("benchmark.bounds", f"The two scores of {env} must differ.")


def _check_limit(runs: int) -> None:
    if runs > MAX_COMPARED:
        raise spec_error("seeds", f"That makes {runs:,} runs, and a benchmark has {MAX_COMPARED:,} at most.")


def create(user: User, data: dict[str, Any], idempotency_key: str = "") -> Benchmark:
    benchmark, cells, _ = check(user, data)
    specs = [result.spec for _, result in cells if not result.problems]

    variants = dict.fromkeys(cell.variant for cell, _ in cells)
    colours = {variant: number % COLOURS for number, variant in enumerate(variants)}

    def save() -> Benchmark:
        benchmark.project = get_or_create_project(user, specs[0]["project"])
        benchmark.save(force_insert=True)
        audit_log.add_subject(benchmark.project, benchmark)
        for typed, result in cells:
            cell = Cell(benchmark=benchmark, variant=typed.variant, env=typed.env, spec={})
            if result.problems:
                cell.skipped = result.problems[0].message
            else:
                cell.spec, cell.experiment = (
                    result.spec,
                    launch.create(user, result, {}, colour=colours[typed.variant]),
                )
            cell.save()
        _queue_seed_by_seed(benchmark, benchmark.seeds)
        return benchmark

    content = [benchmark.name, benchmark.scoring, list(map(inputs.unpinned, specs))]
    if made := Benchmark.objects.filter(pk=idempotency.once(user, idempotency_key, content, save)).first():
        return made
    raise Conflict("That request made a benchmark before, which has since been deleted.")


def _queue_seed_by_seed(benchmark: Benchmark, seeds: list[int]) -> None:
    """The queue goes by age and then by seed. With one age, the whole matrix has a first score early."""
    Run.objects.filter(experiment__cell__benchmark=benchmark, seed__in=seeds).update(created=timezone.now())


def add_seeds(benchmark_id: str, by: User, request: MoreSeeds, idempotency_key: str = "") -> None:
    """Gives every cell the same new seeds."""
    validated = _validated(by, list(Cell.objects.filter(benchmark=benchmark_id, skipped="")))

    def add() -> None:
        benchmark = Benchmark.objects.select_for_update().get(pk=benchmark_id)
        _check_limit(len(validated) * (len(benchmark.seeds) + request.seeds))
        unused = (seed for seed in itertools.count() if seed not in benchmark.seeds)
        seeds = list(itertools.islice(unused, request.seeds))
        benchmark.seeds = benchmark.seeds + seeds
        benchmark.save(update_fields=["seeds"])
        for cell in benchmark.cells.filter(skipped=""):
            _launch(by, cell, validated[cell.pk], seeds)
        _queue_seed_by_seed(benchmark, seeds)

    idempotency.once(by, idempotency_key, ["seeds", benchmark_id, request.seeds], add)


def rerun(benchmark_id: str, by: User, idempotency_key: str = "") -> int:
    """Resumes the runs that failed or were cancelled, launches those that were deleted, and counts them."""
    benchmark, started = Benchmark.objects.get(pk=benchmark_id), []
    validated = _validated(by, list(_missing(benchmark)))

    def start() -> None:
        locked = Benchmark.objects.select_for_update().get(pk=benchmark_id)
        stopped = Run.objects.filter(experiment__cell__benchmark=locked, state__in=RERUN)
        for run_id in list(stopped.values_list("id", flat=True)):
            lifecycle.resume(run_id, by)
            started.append(1)
        for cell, seeds in _missing(locked).items():
            if cell.pk not in validated:
                raise Conflict("Some of its runs have just been deleted. Try again.")
            _launch(by, cell, validated[cell.pk], seeds)
            started.append(len(seeds))
        if not started:
            raise Conflict("None of its runs has failed, been cancelled or been deleted.")

    idempotency.once(by, idempotency_key, ["rerun", benchmark_id], start)
    return sum(started)


def _missing(benchmark: Benchmark) -> dict[Cell, list[int]]:
    present = set(Run.objects.filter(experiment__cell__benchmark=benchmark).values_list("experiment", "seed"))
    return {
        cell: seeds
        for cell in benchmark.cells.filter(skipped="")
        if (seeds := [seed for seed in benchmark.seeds if (cell.experiment_id, seed) not in present])
    }


def _validated(user: User, cells: list[Cell]) -> dict[int, ValidationResult]:
    """Before any lock is taken, as a worker may have to answer."""
    if not cells:
        return {}
    project = {"project": cells[0].benchmark.project.name}
    results = validation.validate_all(
        user, [ValidationRequest(experiment=cell.spec | project) for cell in cells]
    )
    return {cell.pk: result.raise_for_problems() for cell, result in zip(cells, results, strict=True)}


def _launch(by: User, cell: Cell, validated: ValidationResult, seeds: list[int]) -> None:
    plan = validated.plan | {"spec": validated.spec | {"seeds": seeds}}
    if cell.experiment:
        launch.add_runs(by, cell.experiment, plan)
    else:
        cell.experiment = launch.create(by, validated.model_copy(update={"plan": plan}), {})
        cell.save(update_fields=["experiment"])


def cancel(benchmark_id: str, by: User) -> BulkAction:
    return bulk.start(
        by, "cancel", Run.objects.filter(experiment__cell__benchmark=benchmark_id, state__in=ACTIVE)
    )


@transaction.atomic
def delete(benchmark_id: str) -> None:
    """Deletes a benchmark. Its cells stay, as ordinary experiments."""
    Benchmark.objects.select_for_update().get(pk=benchmark_id).delete()
