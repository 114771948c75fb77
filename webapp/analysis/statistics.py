"""From a grid of scores to what a paper reports: IQM, optimality gap and probability of improvement."""

import json
import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from rlcore.core.errors import spec_error
from webapp.analysis import aggregates, estimates, reference_scores, scores
from webapp.analysis.estimates import SEEDS_FOR_A_RELIABLE_INTERVAL, SEEDS_FOR_AN_INTERVAL
from webapp.analysis.scores import Cell, Grid
from webapp.metrics import names
from webapp.runs.models import Run

PROFILE_POINTS = 101
MAX_METHODS = 100
METHODS_IN_PAIRS = 6
PUBLISHED = "published"

Bounds = dict[str, tuple[float, float]]


class StatisticsRequest(scores.ScoreOptions):
    bounds: str = Field(
        "",
        max_length=20_000,
        description='Normalisation bounds: the scores for 0 and 1, as JSON: {"CartPole-v1": [20, 500]}. '
        "`published` is random and human play on Atari. "
        "Default: the lowest value at any step, and the best score.",
    )


class EstimateOut(BaseModel):
    value: float
    low: float | None
    high: float | None


class CellResult(BaseModel):
    scores: list[float]
    failed: int
    unfinished: int
    lacking: int = Field(description="Number of runs that have no point of the metric.")
    iqm: EstimateOut | None
    spread: str = Field(description="Kind of `low` and `high`: `range`, `95% CI`, or nothing for one seed.")


class Method(BaseModel):
    name: str
    colour: int
    cells: list[CellResult | None] = Field(
        description="Cells, one for each environment. Null where it was not run."
    )
    iqm: EstimateOut | None = None
    median: EstimateOut | None = None
    mean: EstimateOut | None = None
    optimality_gap: EstimateOut | None = None
    profile: list[EstimateOut] = Field(
        [], description="Performance profile: the share of runs above each threshold."
    )


class Environment(BaseModel):
    name: str
    low: float | None
    high: float | None
    aggregated: bool


class Improvement(BaseModel):
    method: str
    over: str
    probability: EstimateOut


class Statistics(BaseModel):
    metric: str
    last: int
    step: int | None = Field(None, description="Step at which runs were scored. Null for their ends.")
    environments: list[Environment]
    methods: list[Method]
    thresholds: list[float]
    improvements: list[Improvement]
    notes: list[str]


def statistics(runs: Sequence[Run], request: StatisticsRequest) -> Statistics:
    grid = scores.grid(runs, request)
    if len(grid.cells) > MAX_METHODS:
        raise spec_error(
            "q", f"These runs make {len(grid.cells)} rows, and {MAX_METHODS} is the most. Choose fewer."
        )
    envs = sorted({env for row in grid.cells.values() for env in row})
    is_published = request.bounds.strip().lower() == PUBLISHED
    given = _published_bounds(grid.metric, envs) if is_published else _given_bounds(request.bounds, envs)
    bounds = _default_bounds(grid, envs) | given
    failed = sum(cell.failed for row in grid.cells.values() for cell in row.values())
    if request.failed == "lowest":
        for row in grid.cells.values():
            for env in row.keys() & bounds:
                row[env].scores += [bounds[env][0]] * row[env].failed
    scored = {name: row for name, row in grid.cells.items() if any(cell.scores for cell in row.values())}
    common = [
        env for env in envs if scored and all(env in row and row[env].scores for row in scored.values())
    ]
    methods = {
        name: Method(name=name, colour=grid.colours[name], cells=[_cell(row.get(env)) for env in envs])
        for name, row in grid.cells.items()
    }
    result = Statistics(
        metric=grid.metric,
        last=grid.last,
        step=request.step,
        environments=[
            Environment(name=env, low=low, high=high, aggregated=env in common)
            for env in envs
            for low, high in [bounds.get(env, (None, None))]
        ],
        methods=list(methods.values()),
        thresholds=[],
        improvements=[],
        notes=grid.notes
        + _caveats(scored, envs, common, failed, request)
        + [reference_scores.SOURCE] * is_published,
    )
    if common:
        normalised = {
            name: [_normalised(row[env].scores, *bounds[env]) for env in common]
            for name, row in scored.items()
        }
        _aggregate(result, methods, normalised)
    return result


def _default_bounds(grid: Grid, envs: list[str]) -> Bounds:
    best = {
        env: [score for row in grid.cells.values() if env in row for score in row[env].scores] for env in envs
    }
    return {env: (low, max(best[env], default=low)) for env, low in grid.lowest.items()}


def _published_bounds(metric: str, envs: list[str]) -> Bounds:
    if metric not in (names.EPISODE_RETURN, names.EVAL_RETURN):
        raise spec_error("bounds", f"Published scores are returns, and {metric} is not one.")
    found = {env: pair for env in envs if (pair := reference_scores.bounds(env))}
    if lacking := [env for env in envs if env not in found]:
        raise spec_error("bounds", f"Published scores are built in for Atari-57, and not for {lacking[0]}.")
    return found


def _given_bounds(text: str, envs: list[str]) -> Bounds:
    try:
        given = TypeAdapter(Bounds).validate_json(text or "{}")
    except ValidationError:
        raise spec_error(
            "bounds",
            f"Give two numbers for each environment, as in {json.dumps({'CartPole-v1': [20, 500]})}.",
        ) from None
    for env, (low, high) in given.items():
        if env not in envs:
            raise spec_error("bounds", f"No chosen run is on {env}.")
        if low == high or not math.isfinite(high - low):
            raise spec_error("bounds", f"The two scores of {env} must be finite and differ.")
    return given


def _normalised(env_scores: list[float], low: float, high: float) -> estimates.Floats:
    with np.errstate(all="ignore"):
        scaled = (np.array(env_scores) - low) / (high - low) if high != low else np.ones(len(env_scores))
    if not (np.abs(scaled) < 1e100).all():
        raise spec_error("bounds", "Some scores are too far outside their environment's bounds to compare.")
    return scaled


def _cell(cell: Cell | None) -> CellResult | None:
    if cell is None:
        return None
    count, iqm = len(cell.scores), None
    if count:
        value, low, high = (float(column[0]) for column in estimates.band(np.array([cell.scores]), "iqm")[:3])
        iqm = EstimateOut(value=value, low=low if count > 1 else None, high=high if count > 1 else None)
    spread = "" if count < 2 else "range" if count < SEEDS_FOR_AN_INTERVAL else "95% CI"
    return CellResult(
        scores=cell.scores,
        failed=cell.failed,
        unfinished=cell.unfinished,
        lacking=cell.lacking,
        iqm=iqm,
        spread=spread,
    )


def _aggregate(
    result: Statistics, methods: dict[str, Method], normalised: dict[str, list[estimates.Floats]]
) -> None:
    everything = np.concatenate([env_scores for row in normalised.values() for env_scores in row])
    thresholds = np.linspace(min(everything.min(), 0), max(everything.max(), 1), PROFILE_POINTS)
    result.thresholds = thresholds.tolist()
    samples = dict(zip(normalised, aggregates.samples(list(normalised.values())), strict=True))
    levels = {}
    for name, sample in samples.items():
        method = methods[name]
        method.iqm, method.median, method.mean, method.optimality_gap = map(
            _estimate_out, (sample.iqm(), sample.median(), sample.mean(), sample.optimality_gap())
        )
        method.profile, levels[name] = list(map(_estimate_out, sample.profile(thresholds))), method.iqm.value
    leading = sorted(levels, key=lambda name: -levels[name])[:METHODS_IN_PAIRS]
    result.improvements = [
        Improvement(
            method=one, over=other, probability=_estimate_out(samples[one].improvement_over(samples[other]))
        )
        for one, other in combinations(leading, 2)
    ]
    if len(samples) > len(leading):
        result.notes.append(
            f"The probability of improvement is given among the {len(leading)} methods of highest IQM."
        )


def _estimate_out(estimate: aggregates.Estimate) -> EstimateOut:
    return EstimateOut(**estimate._asdict())


def _caveats(
    scored: dict[str, dict[str, Cell]],
    envs: list[str],
    common: list[str],
    failed: int,
    request: StatisticsRequest,
) -> list[str]:
    notes = []
    if failed:
        fate = (
            "get the lowest score"
            if request.failed == "lowest"
            else "are left out, which flatters their methods"
        )
        notes.append(f"Failed seeds ({failed}) {fate}.")
    if common and (missing := [env for env in envs if env not in common]):
        notes.append(
            f"Not every method has a score on {', '.join(missing)}, so the aggregates leave that out."
        )
    counts = [[len(row[env].scores) for env in common] for row in scored.values()] if common else []
    if any(min(seed_counts) < 2 or sum(seed_counts) < SEEDS_FOR_AN_INTERVAL for seed_counts in counts):
        notes.append(
            f"An aggregate has an interval only with {SEEDS_FOR_AN_INTERVAL} runs, and 2 on each environment."
        )
    sizes = [len(cell.scores) for row in scored.values() for cell in row.values()]
    if any(SEEDS_FOR_AN_INTERVAL <= size < SEEDS_FOR_A_RELIABLE_INTERVAL for size in sizes) or any(
        1 < min(seed_counts) < SEEDS_FOR_A_RELIABLE_INTERVAL and sum(seed_counts) >= SEEDS_FOR_AN_INTERVAL
        for seed_counts in counts
    ):
        notes.append(estimates.TOO_NARROW)
    return notes
