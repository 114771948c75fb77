"""A row's scores over its seeds, and whether they reach its threshold."""

from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.scores import datasets, seeds
from benchmarks.scores.rows import Row
from rlcore.envs.task_families import POINT_NAVIGATION
from rlcore.spec.plan import plans


class Result(NamedTuple):
    row: Row
    scores: Sequence[seeds.Scores]
    baseline: Sequence[seeds.Scores] = ()
    reference: datasets.ReferenceScores | None = None

    @property
    def unadapted(self) -> float | None:
        """The best seed's return before adaptation."""
        return max((seed.unadapted for seed in self.scores if seed.unadapted is not None), default=None)

    def miss(self) -> str | None:
        """How it falls short, if it does."""
        row = self.row
        judged = [seed.final if row.dataset else seed.best for seed in self.scores]
        for name, bar in self._to_beat().items():
            if min(judged) <= bar:
                return f"Its worst seed, {min(judged):g}, does not beat {name}, {bar:g}."
        threshold = row.threshold
        if row.normalized_threshold and self.reference:
            random, expert = self.reference.random, self.reference.expert
            threshold = random + row.normalized_threshold * (expert - random)
        if threshold is not None and median(judged) < threshold:
            return f"Its median, {median(judged):g}, is under {threshold:g}."
        return None

    def _to_beat(self) -> dict[str, float]:
        if not (baseline := self.row.baseline):
            return {}
        bars = {f"the best seed of {baseline.label}": max(seed.best for seed in self.baseline)}
        if self.unadapted is not None:
            bars["its best seed before adaptation"] = self.unadapted
        if baseline.env == POINT_NAVIGATION:
            bars["standing still"] = seeds.standing_still(plans(baseline.spec())[0])
        return bars


def stored(root: Path, row: Row) -> Result | None:
    """None until every seed of the row and of its baseline has been scored on this machine."""
    scores = _scores(root, row)
    baseline = _scores(root, row.baseline) if row.baseline else []
    if scores is None or baseline is None:
        return None
    reference = datasets.prepare(root, row.env, row.dataset) if row.dataset else None
    return Result(row, scores, baseline, reference)


def _scores(root: Path, row: Row) -> list[seeds.Scores] | None:
    found = [seeds.stored(root, plan) for plan in plans(row.spec(root))]
    return list(filter(None, found)) if all(found) else None
