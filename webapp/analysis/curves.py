"""The data of one chart: a band for each group of seeds, single seeds, and markers."""

import contextlib
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from pydantic import model_validator

from rlcore.logs.returns import ROLLING_MEAN, Source
from webapp.analysis import axes, custom_groups, estimates, lines, methods, smoothing, traces
from webapp.analysis.custom_groups import CustomGroups, Grouping
from webapp.analysis.estimates import SEEDS_FOR_A_RELIABLE_INTERVAL, SEEDS_FOR_AN_INTERVAL, Centre, Floats
from webapp.analysis.groups import Group
from webapp.analysis.markers import marks
from webapp.analysis.traces import Trace, TraceOptions, Wanted
from webapp.jobs.models import State
from webapp.metrics.points import json_numbers
from webapp.runs import returns
from webapp.runs.models import Run

POINTS_IN_A_LINE = 2000
POINTS_IN_A_CHART = 60_000
MAX_MARKS = 200
_AS_LOGGED = "and is drawn as it was logged"


class View(TraceOptions, CustomGroups):
    show: Literal["groups", "both", "seeds"] = "groups"
    centre: Centre = "iqm"
    group: Grouping = "experiment"
    smooths_if_noisy: bool = False

    @model_validator(mode="before")
    @classmethod
    def _read_auto(cls, given: dict[str, Any]) -> dict[str, Any]:
        return (
            given | {"smoothing": 0, "smooths_if_noisy": True} if given.get("smoothing") == "auto" else given
        )


def chart(runs: Sequence[Run], name: str, view: View, only_env: str = "") -> dict[str, Any]:
    grouped, runs = custom_groups.for_chart(runs, view.group, view, only_env), methods.on(only_env, runs)
    # A band is drawn only for several seeds.
    banded = {run for group in grouped if len(group.runs) > 1 and view.show != "seeds" for run in group.runs}
    drawn = list(runs) if view.show == "seeds" else [run for group in grouped for run in group.runs]
    sources = returns.sources(drawn, name)
    if view.smooths_if_noisy:
        view = view.model_copy(update={"smoothing": _weight_for(name, sources)})
    by_run, notes = _traces(drawn, banded, sources, view)
    notes += returns.notes(list(sources.values()), name, _AS_LOGGED) + custom_groups.notes(grouped)
    grouped = _labelled(grouped, sources)
    found = [
        band for group in grouped if group.runs[0] in banded and (band := _band(group, by_run, view.centre))
    ]
    notes += _band_notes(found, banded)
    group_of = {run: group for group in grouped for run in group.runs}
    singles = [
        _line(run, trace, group_of.get(run), run in banded, len(grouped) == 1, view, sources)
        for run, trace in by_run.items()
        if run not in banded or view.show == "both" or len(trace.non_finite.x)
    ]
    return {
        "name": name,
        "axis": axis_name(runs, view.x),
        "centre": estimates.CENTRE_NAMES[view.centre],
        "smoothing": view.smoothing,
        "smoothed": f"EMA {view.smoothing:g}" * bool(view.smoothing),
        "intervalFrom": SEEDS_FOR_AN_INTERVAL,
        "groups": list(dict.fromkeys(group.name for group in grouped)),
        "bands": found,
        "lines": singles,
        "marks": _marks([run for run, trace in by_run.items() if trace.length], view),
        "notes": notes,
    }


def overlaid(runs: Sequence[Run], metrics: Sequence[str], view: View, only_env: str = "") -> dict[str, Any]:
    """As `chart`, with several metrics on the same axes."""
    first, *others = charts = [chart(runs, name, view, only_env) for name in metrics]
    if not others:
        return first
    for number, one in enumerate(charts):
        for curve in (*one["bands"], *one["lines"]):
            curve["label"] += f", {one['name']}"
            curve |= {key: f"{curve[key]}-{number}" for key in ("id", "run", "band") if curve.get(key)}
    return first | {
        "name": ", ".join(metrics),
        "smoothed": ", ".join(f"{one['smoothed']} on {one['name']}" for one in charts if one["smoothed"]),
        "bands": [band for one in charts for band in one["bands"]],
        "lines": [line for one in charts for line in one["lines"]],
        "notes": list(dict.fromkeys(note for one in charts for note in one["notes"])),
    }


def bands(grouped: list[Group], name: str, view: View) -> tuple[list[dict[str, Any] | None], list[str]]:
    """A band for each group that has the metric, even of one seed, and the notes on them."""
    runs = [run for group in grouped for run in group.runs]
    sources = returns.sources(runs, name)
    by_run, notes = _traces(runs, set(runs), sources, view)
    found = [_band(group, by_run, view.centre) for group in _labelled(grouped, sources)]
    notes += returns.notes(list(sources.values()), name, _AS_LOGGED)
    notes += custom_groups.notes(grouped)
    if failed := sum(group.failed for group in grouped):
        notes.append(f"{failed} of the runs failed. Past their ends, a band shows only the other seeds.")
    if diverged := sum(len(trace.non_finite.x) > 0 for trace in by_run.values()):
        notes.append(f"{diverged} of the runs have points that are not finite, which are left out.")
    return found, notes + _band_notes([band for band in found if band], set(runs))


def axis_name(runs: Sequence[Run], axis: axes.Axis) -> str:
    units = " or ".join(sorted({run.step_unit for run in runs}))
    return {"steps": units, "episodes": "episodes", "time": "seconds of training"}[axis]


def _weight_for(name: str, sources: dict[str, Source]) -> float:
    """Single episodes and updates are noisy. An evaluation or a rolling mean is a mean already."""
    if name.startswith("eval/") or not sources or any(source.averaging for source in sources.values()):
        return 0
    return smoothing.weight_for(float(np.median(list(returns.counts(sources).values()) or 0)))


def _band_notes(found: list[dict[str, Any]], runs: set[Run]) -> list[str]:
    counts = {count for band in found for count in band["counts"]}
    notes = [estimates.TOO_NARROW] * any(
        SEEDS_FOR_AN_INTERVAL <= count < SEEDS_FOR_A_RELIABLE_INTERVAL for count in counts
    )
    if early := sum(run.stopped_early for run in runs):
        notes.append(
            f"{early} of the runs stopped early. Past their ends, a band shows only the other seeds."
        )
    return notes


def _labelled(grouped: list[Group], sources: dict[str, Source]) -> list[Group]:
    return [group._replace(label=group.label + _averaging(group.runs, sources)) for group in grouped]


def _averaging(runs: list[Run], sources: dict[str, Source]) -> str:
    """For a legend, so that a saved figure says it too."""
    kinds = {sources[run.id].averaging for run in runs if run.id in sources}
    return "" if not any(kinds) else " (rolling mean)" if kinds == {ROLLING_MEAN} else " (averaged)"


def _traces(
    runs: list[Run], banded: set[Run], sources: dict[str, Source], view: View
) -> tuple[dict[Run, Trace], list[str]]:
    options = TraceOptions(**view.model_dump(include=set(TraceOptions.model_fields)))
    limit = min(POINTS_IN_A_LINE, POINTS_IN_A_CHART // max(len(runs), 1))
    counts = returns.counts(sources)
    by_run, unplaced = {}, 0
    for run in runs:
        wanted = Wanted(0 if run in banded and view.show == "groups" else limit, means=run in banded)
        try:
            if run.id in counts:
                by_run[run] = traces.trace(run, sources[run.id].name, counts[run.id], options, wanted)
            else:
                by_run[run] = Trace()
        except axes.NoSuchAxis:
            unplaced += 1
    lacking = "episodes" if view.x == "episodes" else "times"
    return by_run, [f"Left out for logging no {lacking}: {unplaced} of {len(runs)} runs."] * bool(unplaced)


def _band(group: Group, by_run: dict[Run, Trace], centre: Centre) -> dict[str, Any] | None:
    if not (held := [by_run[run] for run in group.runs if run in by_run and len(by_run[run].drawn.means.x)]):
        return None
    x, values = lines.without_ragged_ends(*lines.aligned([trace.drawn.means for trace in held]))
    band, behind = estimates.band(values, centre), lines.NOTHING
    if len(held[0].unsmoothed.means.x):
        raw_x, raw = lines.without_ragged_ends(*lines.aligned([trace.unsmoothed.means for trace in held]))
        behind = lines.Line(raw_x, estimates.centres(raw, centre))
    return {
        "id": group.runs[0].id,
        "label": group.label,
        "group": group.name,
        "colour": group.colour,
        "runs": len(group.runs),
        "seeds": int(band.seeds.max()),
        "failed": group.failed,
        "x": x.tolist(),
        "centre": _with_gaps(band.centre),
        "low": _with_gaps(band.low),
        "high": _with_gaps(band.high),
        "counts": band.seeds.tolist(),
        "unsmoothed": _as_json(behind),
    }


def _line(
    run: Run,
    trace: Trace,
    group: Group | None,
    banded: bool,
    only_group: bool,
    view: View,
    sources: dict[str, Source],
) -> dict[str, Any]:
    averaging = _averaging([run], sources)
    of_group = group.label.removesuffix(averaging) if group else run.experiment.name
    names = [run.label] if only_group else [of_group, run.label]
    # Among other groups, and as a method's only seed, a run has its group's colour.
    stands_for_group = not only_group or ((view.group == "method" or view.is_custom) and not banded)
    stands_for_group &= view.show != "seeds" or view.is_custom
    return {
        "run": run.id,
        "label": ", ".join(dict.fromkeys(names)) + averaging + " (failed)" * (run.state == State.FAILED),
        "group": group.name if group else "",
        "band": group.runs[0].id if group and banded else None,
        "colour": group.colour if group and stands_for_group else run.colour,
        "count": trace.length,
        **_as_json(trace.drawn.outline),
        "unsmoothed": _as_json(lines.NOTHING if banded else trace.unsmoothed.outline),
        "nonFinite": {"x": trace.non_finite.x.tolist(), "text": json_numbers(trace.non_finite.y)},
    }


def _marks(runs: list[Run], view: View) -> list[dict[str, Any]]:
    by_run, listed = marks(runs), []
    for run in runs:
        with contextlib.suppress(axes.NoSuchAxis):
            if run_markers := by_run.get(run.id):
                places = axes.at_steps(run, np.array([mark.step for mark in run_markers]), view.x).tolist()
                listed += [
                    {"x": x, "kind": mark.kind, "text": f"{run} {mark.kind} at step {mark.step:,}"}
                    for mark, x in zip(run_markers, places, strict=True)
                ]
    return sorted(listed, key=lambda mark: mark["kind"] != "forked")[:MAX_MARKS]


def _as_json(line: lines.Line) -> dict[str, Any]:
    return {"x": line.x.tolist(), "y": _with_gaps(line.y)}


def _with_gaps(values: Floats) -> list[float | None]:
    return [None if isinstance(value, str) else value for value in json_numbers(values)]
