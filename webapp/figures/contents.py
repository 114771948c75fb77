"""What a figure shows: its panels, series, points and words."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from pydantic import Field, FiniteFloat

from rlcore.core.errors import spec_error
from webapp.analysis import axes, curves, custom_groups, estimates, groups, scores, tables
from webapp.analysis.estimates import SEEDS_FOR_AN_INTERVAL, Centre
from webapp.analysis.statistics import EstimateOut, Statistics, StatisticsRequest, statistics
from webapp.figures import styles
from webapp.metrics import names
from webapp.runs.models import Run

MAX_PANELS = 60
_SMOOTHED = " Each seed is first smoothed by an exponential moving average of that weight."
_METRICS = {
    names.EPISODE_RETURN: "Episode return",
    names.EVAL_RETURN: "Evaluation return",
    names.EVAL_SUCCESS: "Success rate",
}


class FigureRequest(StatisticsRequest):
    kind: Literal["curves", "aggregates", "profile", "improvement"] = Field(
        "curves", description="Learning curves, aggregate scores, performance profile, or improvement."
    )
    width: float = Field(5.5, ge=2.5, le=12, description="Width in inches.")
    labels: str = Field(
        "", max_length=20_000, description='Words to replace, as JSON: {"ppo": "PPO (ours)"}.'
    )
    x: axes.Axis = Field("steps", description="Horizontal axis of curves.")
    smoothing: float = Field(0, ge=0, le=0.9999, description="Weight of the moving average of curves.")
    centre: Centre = Field("iqm", description="Line of curves.")
    left: FiniteFloat | None = Field(None, description="Zoom: where the horizontal axis of curves begins.")
    right: FiniteFloat | None = Field(None, description="Zoom: where it ends.")


class Point(NamedTuple):
    panel: int
    series: int
    x: float | None
    value: float | None
    low: float | None
    high: float | None


class Series(NamedTuple):
    label: str
    style: styles.Style


@dataclass
class Contents:
    plot: Literal["curves", "intervals"]
    panels: list[str]
    series: list[Series]
    points: list[Point]
    x_label: str
    y_label: str
    caption: str
    notes: list[str] = field(default_factory=list)


Relabel = Callable[[str], str]


def contents(runs: Sequence[Run], request: FigureRequest, relabel: Relabel) -> Contents:
    if not runs:
        raise spec_error("q", "No run is chosen.")
    if request.kind == "curves":
        return _curves(runs, request, relabel)
    result = statistics(runs, request)
    if not result.thresholds:
        raise spec_error("kind", f"There is no environment on which every method has {result.metric} yet.")
    by_name = styles.of_methods({method.name: method.colour for method in result.methods})
    series = {one.name: Series(relabel(one.name), by_name[one.name]) for one in result.methods if one.iqm}
    of_scores = {"aggregates": _aggregates, "profile": _profile, "improvement": _improvement}
    figure = of_scores[request.kind](result, series, relabel)
    figure.caption += f" {tables.normalisation(result)} The score is {tables.score_of_a_run(result)}."
    figure.notes = result.notes
    return figure


def _curves(runs: Sequence[Run], request: FigureRequest, relabel: Relabel) -> Contents:
    cells = request.cells(runs)
    by_name = styles.of_methods({method: group.colour for (method, _), group in cells.items()})
    if len({env for _, env in cells}) > MAX_PANELS:
        raise spec_error("q", f"A figure has at most {MAX_PANELS} environments. Choose fewer.")
    metric = request.metric or scores.default_metric(runs)
    view = curves.View(**request.model_dump(include={"x", "smoothing", "centre", "left", "right"}))
    found, notes = curves.bands(list(cells.values()), metric, view)
    bands = {place: band for place, band in zip(cells, found, strict=True) if band and band["seeds"]}
    if not bands:
        raise spec_error("metric", " ".join([f"None of the chosen runs has a curve of {metric}.", *notes]))
    notes += [
        f"{method} has no finite {metric} on {env}." for method, env in cells if (method, env) not in bands
    ]
    envs = sorted({env for _, env in bands})
    # A band's label also says if its runs logged a rolling mean.
    shown = list(dict.fromkeys((method, band["label"]) for (method, _), band in bands.items()))
    points = [
        Point(envs.index(env), shown.index((method, band["label"])), *point)
        for (method, env), band in bands.items()
        for point in zip(band["x"], band["centre"], band["low"], band["high"], strict=True)
        if (view.left is None or view.left <= point[0]) and (view.right is None or point[0] <= view.right)
    ]
    if not points:
        raise spec_error("left", f"No point of {metric} is within the zoom.")
    measure = _METRICS.get(metric, metric) + f" (EMA {view.smoothing:g})" * bool(view.smoothing)
    axis = curves.axis_name(runs, view.x).replace("steps", "environment steps").capitalize()
    seeds = [count for band in bands.values() for count in band["counts"] if count]
    return Contents(
        "curves",
        [relabel(env) for env in envs],
        [Series(relabel(label), by_name[method]) for method, label in shown],
        points,
        relabel(axis),
        relabel(measure),
        f"{measure}. {_lines_and_bands(seeds, view.centre)}" + _SMOOTHED * bool(view.smoothing),
        notes
        + groups.caveats(runs, (run for group in cells.values() for run in group.runs))
        + custom_groups.unused_edits(cells.values(), request),
    )


def _lines_and_bands(seeds: list[int], centre: Centre) -> str:
    fewest, most = min(seeds), max(seeds)
    if most == 1:
        return "Each line is one seed."
    kinds = ["95% bootstrap confidence intervals"] * (most >= SEEDS_FOR_AN_INTERVAL)
    kinds += ["the range of the seeds"] * (fewest < SEEDS_FOR_AN_INTERVAL)
    count = str(most) if fewest == most else f"{fewest} to {most}"
    spread = f", or with under {SEEDS_FOR_AN_INTERVAL} seeds, ".join(kinds)
    return f"Lines are the {estimates.CENTRE_NAMES[centre]} of {count} seeds, and bands are {spread}."


def _point(panel: int, series: int, x: float | None, estimate: EstimateOut) -> Point:
    return Point(panel, series, x, estimate.value, estimate.low, estimate.high)


def _intervals_caption(points: Iterable[Point], shape: str) -> str:
    has_any = any(point.low is not None for point in points)
    return f" {shape} are 95% stratified bootstrap confidence intervals." * has_any


def _aggregates(result: Statistics, series: dict[str, Series], relabel: Relabel) -> Contents:
    points = [
        _point(panel, number, None, getattr(method, name))
        for panel, name in enumerate(tables.AGGREGATES)
        for number, method in enumerate(one for one in result.methods if one.name in series)
    ]
    panels = [relabel(title) for title in tables.AGGREGATES.values()]
    caption = f"Aggregate scores.{_intervals_caption(points, 'Bars')}"
    return Contents("intervals", panels, [*series.values()], points, relabel("Normalised score"), "", caption)


def _profile(result: Statistics, series: dict[str, Series], relabel: Relabel) -> Contents:
    points = [
        _point(0, number, threshold, share)
        for number, method in enumerate(one for one in result.methods if one.name in series)
        for threshold, share in zip(result.thresholds, method.profile, strict=True)
    ]
    labels = relabel("Normalised score"), relabel("Share of runs above it")
    caption = f"Performance profiles.{_intervals_caption(points, 'Bands')}"
    return Contents("curves", [""], [*series.values()], points, *labels, caption)


def _improvement(result: Statistics, series: dict[str, Series], relabel: Relabel) -> Contents:
    if not result.improvements:
        raise spec_error("kind", "A probability of improvement needs two methods.")
    pairs = [
        Series(f"{series[pair.method].label} over {series[pair.over].label}", series[pair.method].style)
        for pair in result.improvements
    ]
    points = [_point(0, number, None, pair.probability) for number, pair in enumerate(result.improvements)]
    caption = "The probability that a run of one method beats a run of another."
    caption += _intervals_caption(points, "Bars")
    return Contents("intervals", [""], pairs, points, relabel("Probability of improvement"), "", caption)
