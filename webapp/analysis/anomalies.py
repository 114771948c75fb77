"""Detects signs that a run has gone wrong.

They are read from sketches, so they cost the same at any length.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from webapp.analysis.estimates import Floats
from webapp.metrics import names, series
from webapp.metrics.points import json_numbers
from webapp.metrics.sketch import Sketch
from webapp.runs.models import Run

MIN_BINS = 6
# It is undefined while all returns are equal, which is no fault.
MAY_BE_NAN = ("explained_variance", "ExplainedVariance", "ev_tdlam_before", "eprewmean", "eplenmean")
COLLAPSED_SHARE_OF_ENTROPY = 0.02
# That of a Gaussian with a deviation of 0.01, on actions from -1 to 1.
COLLAPSED_ENTROPY_PER_ACTION = -3.2


class Anomaly(NamedTuple):
    title: str
    text: str
    healthy_until: int | None = None
    """The last step from which a fork would escape it."""


class BinnedMeans(NamedTuple):
    steps: list[int]
    means: Floats


def detect_anomalies(run: Run) -> list[Anomaly]:
    summaries = list(run.series.order_by("name"))
    binned = {}
    for summary in summaries:
        steps, means = Sketch.decode(summary.sketch).means()
        if len(steps) >= MIN_BINS:
            binned[summary.name] = BinnedMeans(steps.tolist(), means)
    if any(summary.name.endswith("/return_before") for summary in summaries):
        # Meta-RL's training episodes come from before and after adaptation in turn.
        binned.pop(names.EPISODE_RETURN, None)
    non_finite = [
        summary.name for summary in summaries if summary.non_finite and not summary.name.endswith(MAY_BE_NAN)
    ]
    with np.errstate(all="ignore"):
        detectors = (
            _non_finite(run, non_finite),
            _explosion(binned),
            _lost_entropy(run, binned),
            _collapse(binned),
        )
        return [first for kind in detectors if (first := next(kind, None))]


def _non_finite(run: Run, non_finite: list[str]) -> Iterator[Anomaly]:
    firsts = [
        (name, point) for name in non_finite[:10] if len(point := series.first_non_finite(run.id, name))
    ]
    if firsts:
        name, point = min(firsts, key=lambda first: first[1].steps[0])
        others = f", and {len(non_finite) - 1} more of its metrics went the same way" * (len(non_finite) > 1)
        yield Anomaly(
            "Values that are not finite.",
            f"{name} was {json_numbers(point.values)[0]} at step {point.steps[0]:,}{others}. "
            "Check that rewards and observations are finite, then try a lower learning rate.",
        )


def _explosion(binned: dict[str, BinnedMeans]) -> Iterator[Anomaly]:
    returns = [np.abs(binned[name].means).max() for name in names.RETURNS if name in binned]
    for name in (name for name in (*names.VALUES, *names.VALUE_LOSSES) if name in binned):
        sizes = np.abs(binned[name].means)
        if name in names.VALUES and returns:
            limit, measure = max(20 * max(returns), 1000), "far beyond any return"
        else:
            usual = np.median(sizes[: len(sizes) // 2])
            limit, measure = max(1000 * usual, 1e6), f"against about {usual:.3g} in the first half"
        if sizes[-1] > limit:
            yield Anomaly(
                "Exploding values.",
                f"{name} has reached {binned[name].means[-1]:.3g}, {measure}. "
                "Try a lower learning rate, slower target updates, or normalised rewards.",
            )


def _lost_entropy(run: Run, binned: dict[str, BinnedMeans]) -> Iterator[Anomaly]:
    # Offline there is no exploring to lose.
    for name in (name for name in names.ENTROPIES if name in binned and run.step_unit != "updates"):
        entropy = names.ENTROPIES[name] * binned[name].means
        recent = entropy[-3:]
        if continuous := run.experiment.continuous_actions:
            collapsed = recent.max() < COLLAPSED_ENTROPY_PER_ACTION * continuous
        else:
            # The entropy of continuous actions passes through zero in good health.
            discrete = entropy.min() >= 0 and not run.series.filter(name="train/std").exists()
            collapsed = discrete and recent.max() < COLLAPSED_SHARE_OF_ENTROPY * entropy.max()
        if collapsed:
            yield Anomaly(
                "Collapsed entropy.",
                f"It fell from {entropy.max():.3g} to {entropy[-1]:.3g}, "
                "so the policy has all but stopped exploring. "
                "Unless the task is solved, raise ent_coef or lower the learning rate.",
            )


def _collapse(binned: dict[str, BinnedMeans]) -> Iterator[Anomaly]:
    """Detects a return that has lost over half of its gain, and by far more than its usual noise."""
    for name in (name for name in names.RETURNS if name in binned):
        steps, means = binned[name]
        # Two bins in a row, so that one lucky or unlucky bin decides nothing.
        sustained, now = np.minimum(means[:-1], means[1:]), means[-2:].max()
        top = int(sustained.argmax())
        gain, loss = sustained[top] - means[: top + 1].min(), sustained[top] - now
        noise = np.median(np.abs(np.diff(means)))
        if min(gain, loss) > 5 * noise and loss > gain / 2:
            last_healthy = int(np.flatnonzero(means >= sustained[top] - gain / 10)[-1])
            yield Anomaly(
                "The return collapsed.",
                f"{name} fell from about {sustained[top]:.4g} to {now:.4g} "
                f"after step {steps[last_healthy]:,}. "
                "A lower learning rate from before the fall often avoids it.",
                steps[last_healthy],
            )
