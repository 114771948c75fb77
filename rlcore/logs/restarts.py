"""Parts a log where its steps go back: a training has started over there, or resumed from a checkpoint."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import pairwise

import numpy as np

from rlcore.logs.parsed import Column, Curve, Log, UnreadableLog

MAX_RESTARTS = 1000
# Episodes end at other steps in each training, so "the start" has to be a stretch.
SHARE_THAT_IS_THE_START = 0.05


def is_shuffled(values: Column, share: float = 1 / 3) -> bool:
    """Whether they fall too often for restarts to explain it."""
    falls = int((np.diff(values) < 0).sum())
    return falls >= max(2, share * len(values))


def falls_in(leading: Curve) -> dict[int, float]:
    """By position, the step of each point that lies before the previous one."""
    indices = np.flatnonzero(np.diff(leading.steps) < 0) + 1
    return dict(zip(leading.positions[indices].tolist(), leading.steps[indices].tolist(), strict=True))


def split(log: Log, leading: Curve, restarts: Mapping[int, float], place: Callable[[int], str]) -> list[Log]:
    """The trainings in a log, without their superseded points.

    `restarts` has the step to which the `leading` curve goes back at a position, which `place` puts in words.
    """
    if len(restarts) > MAX_RESTARTS:
        raise UnreadableLog(
            f"{log.files[0]}: the steps go back {len(restarts):,} times, first at {place(min(restarts))}."
        )
    starts = [-1]
    resumes: list[dict[int, float]] = [{}]
    for position, step in sorted(restarts.items()):
        before = leading.steps[slice(*np.searchsorted(leading.positions, [starts[-1], position]))]
        if len(before) and _is_the_start(step, before):
            starts.append(position)
            resumes.append({})
        else:
            resumes[-1][position] = step
    spans = pairwise([*starts, np.iinfo(np.int64).max])
    trainings = [_between(log, *span, own, place) for span, own in zip(spans, resumes, strict=True)]
    for number, training in enumerate(trainings if len(trainings) > 1 else (), 1):
        training.notes.append(
            f"The steps start over at {place(starts[max(number - 1, 1)])}, so the log holds "
            f"{len(trainings)} trainings. This is number {number}."
        )
    return trainings


def _is_the_start(step: float, before: Column) -> bool:
    gaps = np.diff(np.unique(before))
    stretch = max(np.median(gaps) if len(gaps) else 1, SHARE_THAT_IS_THE_START * (before.max() - before[0]))
    return bool(step < before[0] + stretch)


def _between(log: Log, start: int, stop: int, resumes: dict[int, float], place: Callable[[int], str]) -> Log:
    training = replace(log, curves={}, notes=list(log.notes), fingerprints=set(log.fingerprints))
    for name, curve in log.curves.items():
        own = curve.at(slice(*np.searchsorted(curve.positions, [start, stop])))
        if own.size and (kept := _without_superseded(own, resumes)).size:
            training.curves[name] = kept
    if resumes:
        training.resumed_at = int(min(resumes.values()))
        (position, step), more = next(iter(resumes.items())), len(resumes) - 1
        training.notes.append(
            f"The steps go back to {step:,.0f} at {place(position)}, as after a resume from a checkpoint. "
            "The later points supersede the earlier ones from that step on."
            + f" The same happens {more} more time{'s' * (more > 1)}."
            * bool(more)
        )
    return training


def _without_superseded(curve: Curve, resumes: dict[int, float]) -> Curve:
    if not resumes:
        return curve
    positions = np.array(list(resumes))
    # A curve may log again from an earlier step than the leading one does.
    following = np.append(curve.steps, np.inf)[np.searchsorted(curve.positions, positions)]
    cuts = np.append(np.minimum(list(resumes.values()), following), np.inf)
    lowest_later_cut = np.minimum.accumulate(cuts[::-1])[::-1]
    return curve.at(curve.steps < lowest_later_cut[np.searchsorted(positions, curve.positions, "right")])
