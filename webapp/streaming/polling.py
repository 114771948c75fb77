"""Polls the database for the runs that are being streamed."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

from webapp.jobs.models import State
from webapp.metrics.models import Series
from webapp.runs.models import Attempt, Run

STATE_FIELDS = ("state", "requested_action", "step", "steps", "attempt", "error", "resume")


class StoredRun(NamedTuple):
    state: dict[str, Any]
    cuts: dict[int, dict[str, int]]
    """By attempt: the lengths to which it cut the series when it began."""
    counts: dict[str, int]


def poll(earlier: Mapping[str, StoredRun | None]) -> dict[str, StoredRun]:
    """The stored state of any number of runs, in three queries at most. Those that are gone are left out."""
    rows = Run.objects.filter(pk__in=earlier).values_list("pk", *STATE_FIELDS)
    states = {run_id: dict(zip(STATE_FIELDS, state, strict=True)) for run_id, *state in rows}
    known = {run_id: stored for run_id in states if (stored := earlier[run_id])}
    unchanged = {
        run_id: stored
        for run_id, stored in known.items()
        if stored.state == states[run_id] and stored.state["state"] != State.RUNNING
    }
    changing = states.keys() - unchanged
    cuts = {run_id: dict(known[run_id].cuts) if run_id in known else {} for run_id in changing}
    uncut = [run_id for run_id in changing if states[run_id]["attempt"] > max(cuts[run_id], default=0)]
    begun = Attempt.objects.filter(run__in=uncut, cut__isnull=False).order_by("number")
    for run_id, number, cut in begun.values_list("run", "number", "cut"):
        cuts[run_id][number] = cut or {}
    counts: dict[str, dict[str, int]] = defaultdict(dict)
    for run_id, name, count in (
        Series.objects.filter(run__in=changing).order_by("name").values_list("run", "name", "count")
    ):
        counts[run_id][name] = count
    return unchanged | {
        run_id: StoredRun(states[run_id], cuts[run_id], counts[run_id]) for run_id in changing
    }
