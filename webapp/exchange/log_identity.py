"""Recognises a log that has been imported before, and works out what its run lacks.

A file with a clock has a fingerprint. Any other is looked up by its first points, and then compared whole.
"""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
from django.db.models import Q

from rlcore.logs.joining import CLOCK_SLACK_SECONDS, TOLERANCE
from rlcore.logs.parsed import Column, Curve, Log
from rlcore.logs.returns import DECISIVE_NAMES
from rlcore.logs.trees import Training
from webapp.accounts.idempotency import digest
from webapp.metrics import series
from webapp.metrics.points import Points
from webapp.runs.models import Kind, LogFingerprint, Run

FIRST_POINT = "first point"
# Below it, a time counts from the start of training and not from 1970.
_REAL_CLOCK = 1e8
_CURVES_LOOKED_UP = 5


class Update(NamedTuple):
    lengths: dict[str, int]
    """To which the series that are superseded must be cut."""
    additions: dict[str, Curve]
    note: str = ""


def fingerprints(log: Log) -> dict[str, str]:
    """By its digest, the kind of each."""
    firsts = {
        name: (log.curves[name].steps[0], log.curves[name].values[0]) for name in _looked_up(log.curves)
    }
    of_files = {digest(fingerprint): fingerprint.partition(" ")[0] for fingerprint in log.fingerprints}
    return _of_first_points(firsts) | of_files


def marks_of_copies(log: Log) -> set[str]:
    """Two logs with one of these in common are the same. For a dry run, which stores no run to compare."""
    if log.fingerprints or not _has_evidence(log):
        return log.fingerprints
    return {digest([[name, log.curves[name].values[:1000].tolist()] for name in _looked_up(log.curves)])}


def _looked_up(names: Collection[str]) -> list[str]:
    return sorted(DECISIVE_NAMES.intersection(names)) or sorted(names)[:_CURVES_LOOKED_UP]


def _of_first_points(firsts: dict[str, tuple[float, float]]) -> dict[str, str]:
    return {digest([name, int(step), f"{value:.3g}"]): FIRST_POINT for name, (step, value) in firsts.items()}


def register(run: Run, found: dict[str, str]) -> None:
    known = set(run.fingerprints.values_list("digest", flat=True))
    LogFingerprint.objects.bulk_create(
        LogFingerprint(run=run, digest=new, kind=found[new]) for new in found.keys() - known
    )


def register_older_imports(project: str) -> None:
    """Release 0.2.0 kept no fingerprints."""
    older = Run.with_trash.filter(experiment__project__name=project, kind=Kind.EXTERNAL, fingerprints=None)
    for run in older.exclude(source="").exclude(plan__has_key="request"):
        names = _looked_up([name for name, count in series.counts(run.id).items() if count])
        firsts = {name: series.read(run.id, name, stop=1) for name in names}
        register(run, _of_first_points({name: (one.steps[0], one.values[0]) for name, one in firsts.items()}))


def matching_runs(project: str, training: Training, source: str) -> list[Run]:
    """The runs that hold this training, oldest first. `source` stands for its path."""
    found = fingerprints(training.log)
    marked = LogFingerprint.objects.filter(digest__in=found).values("run")
    candidates = Run.with_trash.filter(Q(pk__in=marked) | Q(source=source), experiment__project__name=project)
    return [
        run
        for run in candidates.select_related("experiment")
        .prefetch_related("fingerprints")
        .order_by("created")
        if _holds(run, training, found, run.source == source)
    ]


def _of_files(run: Run) -> dict[str, str]:
    return {mark.digest: mark.kind for mark in run.fingerprints.all() if mark.kind != FIRST_POINT}


def _holds(run: Run, training: Training, found: dict[str, str], has_its_path: bool) -> bool:
    log, stored = training.log, _of_files(run)
    if stored.keys() & found:
        return True
    if set(stored.values()) & set(found.values()):
        return False
    clocks = (run.began, log.began) if run.began and run.began > _REAL_CLOCK and log.began else None
    if clocks and has_its_path and not stored and abs(clocks[0] - clocks[1]) < 1e-3:
        return True
    pairs = list(_shared(run, log))
    if clocks and pairs:
        ended = max(points.milliseconds.max() / 1000 for _, points, _ in pairs)
        if clocks[1] > ended + CLOCK_SLACK_SECONDS or clocks[0] > log.ended + CLOCK_SLACK_SECONDS:
            return False
    resumed_at = min(filter(None, [log.resumed_at, run.plan.get("resumed_at")]), default=np.inf)
    has_evidence = bool(clocks)
    for name, points, curve in pairs:
        points, curve = points[points.steps < resumed_at], curve.at(curve.steps < resumed_at)
        common = _common_length(points, curve)
        if common < min(len(points), curve.size):
            return has_its_path and all(_is_mostly_the_same(*pair) for pair in pairs) and _has_evidence(log)
        has_evidence |= _is_no_coincidence(name, curve.values[:common])
    is_same_seed = training.labels.seed in (None, run.seed)
    return bool(pairs) and (has_evidence or (has_its_path and is_same_seed))


def _shared(run: Run, log: Log) -> Iterator[tuple[str, Points, Curve]]:
    for name, count in series.counts(run.id).items():
        if count and name in log.curves:
            yield name, series.read(run.id, name), log.curves[name]


def _common_length(points: Points, curve: Curve) -> int:
    length = min(len(points), curve.size)
    same = (points.steps[:length] == curve.steps[:length]) & np.isclose(
        points.values[:length], curve.values[:length], TOLERANCE, equal_nan=True
    )
    return length if same.all() else int(same.argmin())


def _has_evidence(log: Log) -> bool:
    return any(_is_no_coincidence(name, curve.values) for name, curve in log.curves.items())


def _is_no_coincidence(name: str, values: Column) -> bool:
    """Two seeds that have not learned yet have equal returns, and all seeds have equal schedules."""
    values = values[np.isfinite(values)]
    has_many_digits = bool((values.round(3) != values).any())
    if name in DECISIVE_NAMES or re.search("return|reward|score", name, re.IGNORECASE):
        return has_many_digits or len(np.unique(values)) >= 3
    return has_many_digits and bool(np.ptp(np.sign(np.diff(values))) == 2) if len(values) > 2 else False


def _is_mostly_the_same(name: str, points: Points, curve: Curve) -> bool:
    stored, read = (
        np.nan_to_num(values).astype(np.float32) + 1j * steps
        for steps, values in ((points.steps, points.values), (curve.steps, curve.values))
    )
    return bool(np.isin(read, stored).sum() > min(len(stored), len(read)) / 2)


def update_of(run: Run, log: Log) -> Update:
    counts = series.counts(run.id)
    additions = {name: curve for name, curve in log.curves.items() if not counts.get(name)}
    new_metrics, lengths, is_older = dict(additions), {}, False
    for name, points, curve in _shared(run, log):
        if (common := _common_length(points, curve)) < curve.size:
            additions[name] = curve.at(slice(common, None))
            if common < len(points):
                lengths[name] = common
                is_older |= bool(log.began and curve.times.max() < points.milliseconds.max() / 1000 - 1)
    if not lengths:
        return Update({}, additions)
    found = fingerprints(log)
    lacks_files = any(mark not in found and kind in found.values() for mark, kind in _of_files(run).items())
    if lacks_files or is_older or (run.plan.get("resumed_at") and not log.resumed_at):
        return Update(
            {}, new_metrics, "This is an older copy of the run's logs, or a part of them, so its points stay."
        )
    step = min(int(additions[name].steps[0]) for name in lengths)
    return Update(
        lengths,
        additions,
        f"Its logs have changed, and their points replace the run's from step {step:,} on.",
    )
