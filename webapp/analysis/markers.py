"""The steps at which runs were resumed or forked."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from webapp.runs.models import Attempt, Run, Snapshot

MAX_GENERATIONS = 20


class Marker(NamedTuple):
    step: int
    kind: str


def marks(runs: Sequence[Run]) -> dict[str, list[Marker]]:
    """The markers by run. A fork has its ancestors' too, as far as it shares their history."""
    return {
        run_id: sorted(run_markers)
        for run_id, run_markers in _marks({run.id: run.origin_id for run in runs}, MAX_GENERATIONS).items()
    }


def _marks(origins: Mapping[str, str | None], generations: int) -> dict[str, set[Marker]]:
    by_run: dict[str, set[Marker]] = defaultdict(set)
    resumed = Attempt.objects.filter(run__in=origins, number__gt=1, first_step__gt=0)
    for run_id, step in resumed.values_list("run", "first_step"):
        by_run[run_id].add(Marker(step, "resumed"))
    rows = Snapshot.objects.filter(pk__in=filter(None, origins.values())).values_list(
        "id", "step", "run", "run__origin"
    )
    snapshots = {row[0]: row[1:] for row in rows}
    parents = {parent: origin for _, parent, origin in snapshots.values() if parent}
    inherited = _marks(parents, generations - 1) if parents and generations else {}
    for run_id, origin in origins.items():
        if origin in snapshots:
            step, parent, _ = snapshots[origin]
            earlier = {mark for mark in inherited.get(parent, ()) if mark.step < step}
            by_run[run_id] = by_run[run_id] - {Marker(step, "resumed")} | earlier | {Marker(step, "forked")}
    return by_run
