"""A benchmark as the pages and the API show it: its matrix, its aggregates and the differences."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from django.db.models import Count
from pydantic import BaseModel, Field

from webapp.analysis import methods, reference_scores, scores
from webapp.analysis.differences import Difference, differences
from webapp.analysis.statistics import PUBLISHED, CellResult, Statistics, StatisticsRequest, statistics
from webapp.benchmarks.models import Benchmark, Cell
from webapp.benchmarks.spec import Scoring
from webapp.jobs.models import ACTIVE, State
from webapp.metrics import names
from webapp.runs.models import Run


class BenchmarkBrief(BaseModel):
    id: str
    name: str
    project: str
    owner: str
    state: Literal["running", "ended"] = Field(description="`running` while a run is queued or running.")
    counts: dict[str, int] = Field(description="Runs in each state.")
    seeds: list[int]
    created: datetime


class CellOut(BaseModel):
    variant: str
    env: str
    experiment: str | None = Field(description="Null where it was left out, or all its runs were deleted.")
    skipped: str | None = Field(description="Reason why the variant cannot run on the environment.")
    counts: dict[str, int]
    missing: list[int] = Field(description="Seeds whose runs were deleted.")
    percent: int = Field(description="Share of its steps that have been taken.")
    result: CellResult | None


class BenchmarkOut(BenchmarkBrief):
    variants: list[str]
    envs: list[str]
    cells: list[CellOut]
    statistics: Statistics
    differences: list[Difference]
    scoring: dict[str, str] = Field(
        description="Query with which `/statistics` and `/figure` score it alike."
    )


def briefs(benchmarks: Sequence[Benchmark]) -> list[BenchmarkBrief]:
    runs = Run.objects.filter(experiment__cell__benchmark__in=benchmarks)
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for benchmark_id, state, count in runs.values_list("experiment__cell__benchmark", "state").annotate(
        Count("pk")
    ):
        counts[benchmark_id][state] = count
    return [
        BenchmarkBrief(
            id=one.id,
            name=one.name,
            project=one.project.name,
            owner=str(one.owner),
            state="ended" if counts[one.id].keys().isdisjoint(ACTIVE) else "running",
            counts=_in_order(counts[one.id]),
            seeds=one.seeds,
            created=one.created,
        )
        for one in benchmarks
    ]


def _in_order(counts: Counter[str]) -> dict[str, int]:
    return {state: counts[state] for state in State.values if counts[state]}


def report(benchmark: Benchmark) -> BenchmarkOut:
    (brief,), cells = briefs([benchmark]), list(benchmark.cells.all())
    variants = {cell.experiment_id: cell.variant for cell in cells}
    chosen = Run.objects.filter(experiment__cell__benchmark=benchmark).select_related("experiment")
    runs = list(chosen.order_by("experiment__cell", "seed"))
    by_experiment = defaultdict(list)
    for run in runs:
        # Or renaming one cell's experiment would split its row.
        run.experiment.name = variants[run.experiment_id]
        by_experiment[run.experiment_id].append(run)
    places = methods.places(runs, "experiment", by_budget=True)
    request = _request(Scoring.model_validate(benchmark.scoring), runs, {places[run][1]: run for run in runs})
    result = statistics(runs, request)
    results = {
        (method.name, env.name): cell
        for method in result.methods
        for env, cell in zip(result.environments, method.cells, strict=True)
    }

    def described(cell: Cell) -> CellOut:
        own = by_experiment.get(cell.experiment_id or "", [])
        return CellOut(
            variant=cell.variant,
            env=cell.env,
            experiment=cell.experiment_id if own else None,
            skipped=cell.skipped or None,
            counts=_in_order(Counter(run.state for run in own)),
            missing=[] if cell.skipped else sorted({*benchmark.seeds} - {run.seed for run in own}),
            percent=sum(100 if run.state == State.SUCCEEDED else run.percent or 0 for run in own)
            // max(len(own), 1),
            result=results[Counter(map(places.__getitem__, own)).most_common(1)[0][0]] if own else None,
        )

    return BenchmarkOut(
        **dict(brief),
        variants=list(dict.fromkeys(cell.variant for cell in cells)),
        envs=list(dict.fromkeys(cell.env for cell in cells)),
        cells=list(map(described, cells)),
        statistics=result,
        differences=differences(_aggregated_scores(result)),
        scoring={key: str(value) for key, value in request.model_dump(exclude_defaults=True).items()},
    )


def _request(scoring: Scoring, runs: list[Run], envs: dict[str, Run]) -> StatisticsRequest:
    """`envs` has a run for each environment's label."""
    is_return = (scoring.metric or scores.default_metric(runs)) in (names.EPISODE_RETURN, names.EVAL_RETURN)
    given = {} if isinstance(scoring.bounds, str) else scoring.bounds
    if not given and is_return and envs and all(map(reference_scores.bounds, envs)):
        bounds = PUBLISHED
    else:
        by_label = {
            label: given[env] for label, run in envs.items() if (env := methods.environment(run)) in given
        }
        bounds = json.dumps(by_label) if by_label else ""
    return StatisticsRequest(metric=scoring.metric or "", last=scoring.last, rows="experiment", bounds=bounds)


def _aggregated_scores(result: Statistics) -> dict[str, list[list[float]]]:
    return {
        method.name: [
            cell.scores
            for env, cell in zip(result.environments, method.cells, strict=True)
            if env.aggregated and cell
        ]
        for method in result.methods
        if method.iqm
    }
