"""Which of a run's metrics stands for one of ours: another library's name for it, or one that a user picked.

Nothing is copied, so a pick applies to all runs at once, and can be taken back.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from rlcore.core.fields import ANY_CASE, StrictModel
from rlcore.logs.returns import DECISIVE_NAMES, EPISODE_RETURN, EVAL_RETURN, THEIR_NAMES, Source, source_of
from rlcore.spec.experiment import Label
from webapp.metrics import series
from webapp.metrics.models import Series
from webapp.metrics.points import Points
from webapp.runs.models import Kind, ReturnMetric, Run

# By the kind of a pick: what it stands for, and how it is averaged.
_PICKED = {
    "episode": (EPISODE_RETURN, ""),
    "mean": (EPISODE_RETURN, "a mean over several episodes"),
    "evaluation": (EVAL_RETURN, ""),
}

Picks = dict[str, str]
"""Each picked metric's kind, the latest pick first."""


class ReturnChoice(StrictModel):
    return_metric: Label | None = Field(
        None, description="Metric that is the return, where its name is unknown. The project remembers it."
    )
    return_kind: Annotated[Literal["episode", "mean", "evaluation", "none"], ANY_CASE] = Field(
        "episode",
        description="What that metric is: each training episode's return, a mean of those, or an "
        "evaluation's. none forgets it.",
    )


def remember(project_id: str, choice: ReturnChoice) -> None:
    ReturnMetric.objects.filter(project=project_id, name=choice.return_metric).delete()
    if choice.return_metric and choice.return_kind != "none":
        pick = ReturnMetric(project_id=project_id, name=choice.return_metric, kind=choice.return_kind)
        ReturnMetric.objects.bulk_create([pick], ignore_conflicts=True)


def picks_of(project_ids: set[str]) -> dict[str, Picks]:
    picks: dict[str, Picks] = defaultdict(dict)
    for pick in ReturnMetric.objects.filter(project__in=project_ids).order_by("-pk"):
        picks[pick.project_id][pick.name] = pick.kind
    return picks


def source_among(ours: str, logged: set[str], picks: Picks) -> Source | None:
    picked = (
        Source(name, _PICKED[kind][1])
        for name, kind in picks.items()
        if name in logged and _PICKED[kind][0] == ours
    )
    return Source(ours) if ours in logged else next(picked, None) or source_of(ours, logged - picks.keys())


def sources(runs: Sequence[Run], ours: str) -> dict[str, Source]:
    """By id, for those of the runs that have the metric or a stand-in."""
    held = Series.objects.filter(run__in=runs, count__gt=0)
    others = [run for run in runs if run.kind != Kind.TRAIN] if ours in THEIR_NAMES else []
    found = dict.fromkeys(held.filter(name=ours).values_list("run", flat=True), Source(ours))
    if not (others := [run for run in others if run.id not in found]):
        return found
    picks, logged = picks_of({run.experiment.project_id for run in others}), defaultdict(set)
    telling = held.filter(name__in=DECISIVE_NAMES.union(*picks.values()))
    for run_id, name in telling.values_list("run", "name"):
        logged[run_id].add(name)
    stand_ins = {
        run.id: source_among(ours, logged[run.id], picks[run.experiment.project_id]) for run in others
    }
    return found | {run_id: source for run_id, source in stand_ins.items() if source}


def series_of(by_run: Mapping[str, Source], *fields: str) -> Iterator[tuple[Any, ...]]:
    """The run's id, the name and these fields of each source's series."""
    rows = Series.objects.filter(run__in=by_run, name__in={source.name for source in by_run.values()})
    return (row for row in rows.values_list("run", "name", *fields) if by_run[row[0]].name == row[1])


def counts(by_run: Mapping[str, Source]) -> dict[str, int]:
    return {run_id: count for run_id, _, count in series_of(by_run, "count")}


def read(run_id: str, source: Source) -> Points:
    points = series.read(run_id, source.name)
    if not (source.averaging and (defined := ~np.isnan(points.values)).any()):
        return points
    # The mean of no episodes is NaN, which is no divergence if a number follows.
    defined[np.flatnonzero(defined)[-1] :] = True
    return points[defined]


def notes(used: Sequence[Source], ours: str, treatment: str) -> list[str]:
    """What a reader must know of the stand-ins. `treatment` says what is done with one that is a mean."""
    return [
        f"In {count} of the runs, {ours} is their {name}"
        + (f", which is {averaging}, {treatment}." if averaging else ".")
        for (name, averaging), count in sorted(Counter(used).items())
        if name != ours
    ]
