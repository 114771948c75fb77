"""Signs that a run has gone wrong. They are read from sketches, so they cost the same at any length."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from webapp.analysis.estimates import Floats
from webapp.metrics import names, series
from webapp.metrics.points import json_numbers
from webapp.metrics.sketch import Sketch
from webapp.runs.models import Run

FEWEST_STRETCHES = 6
# It is undefined while all returns are equal, which is no fault.
MAY_BE_NAN = ("explained_variance", "ExplainedVariance", "ev_tdlam_before", "eprewmean", "eplenmean")
COLLAPSED_SHARE_OF_ENTROPY = 0.02
# That of a Gaussian with a deviation of 0.01, on actions from -1 to 1.
COLLAPSED_ENTROPY_PER_ACTION = -3.2


class Symptom(NamedTuple):
    title: str
    text: str
    sound_until: int | None = None
    """The last step from which a fork would escape it."""


class Course(NamedTuple):
    steps: list[int]
    means: Floats


def symptoms(run: Run) -> list[Symptom]:
    summaries = list(run.series.order_by("name"))
    courses = {}
    for summary in summaries:
        steps, means = Sketch.decode(summary.sketch).means()
        if len(steps) >= FEWEST_STRETCHES:
            courses[summary.name] = Course(steps.tolist(), means)
    if any(own.name.endswith("/return_before") for own in summaries):
        # Meta-RL's training episodes come from before and after adaptation in turn.
        courses.pop(names.EPISODE_RETURN, None)
    odd = [own.name for own in summaries if own.non_finite and not own.name.endswith(MAY_BE_NAN)]
    with np.errstate(all="ignore"):
        found = (_non_finite(run, odd), _explosion(courses), _lost_entropy(run, courses), _collapse(courses))
        return [first for kind in found if (first := next(kind, None))]


def _non_finite(run: Run, odd: list[str]) -> Iterator[Symptom]:
    firsts = [(name, point) for name in odd[:10] if len(point := series.first_non_finite(run.id, name))]
    if firsts:
        name, point = min(firsts, key=lambda first: first[1].steps[0])
        others = f", and {len(odd) - 1} more of its metrics went the same way" * (len(odd) > 1)
        yield Symptom(
            "Values that are not finite.",
            f"{name} was {json_numbers(point.values)[0]} at step {point.steps[0]:,}{others}. "
            "Check that rewards and observations are finite, then try a lower learning rate.",
        )


def _explosion(courses: dict[str, Course]) -> Iterator[Symptom]:
    returns = [np.abs(courses[name].means).max() for name in names.RETURNS if name in courses]
    for name in (name for name in (*names.VALUES, *names.VALUE_LOSSES) if name in courses):
        sizes = np.abs(courses[name].means)
        if name in names.VALUES and returns:
            limit, measure = max(20 * max(returns), 1000), "far beyond any return"
        else:
            usual = np.median(sizes[: len(sizes) // 2])
            limit, measure = max(1000 * usual, 1e6), f"against about {usual:.3g} in the first half"
        if sizes[-1] > limit:
            yield Symptom(
                "Exploding values.",
                f"{name} has reached {courses[name].means[-1]:.3g}, {measure}. "
                "Try a lower learning rate, slower target updates, or normalised rewards.",
            )


def _lost_entropy(run: Run, courses: dict[str, Course]) -> Iterator[Symptom]:
    # Offline there is no exploring to lose.
    for name in (name for name in names.ENTROPIES if name in courses and run.step_unit != "updates"):
        entropy = names.ENTROPIES[name] * courses[name].means
        recent = entropy[-3:]
        if continuous := run.experiment.continuous_actions:
            collapsed = recent.max() < COLLAPSED_ENTROPY_PER_ACTION * continuous
        else:
            # The entropy of continuous actions passes through zero in good health.
            discrete = entropy.min() >= 0 and not run.series.filter(name="train/std").exists()
            collapsed = discrete and recent.max() < COLLAPSED_SHARE_OF_ENTROPY * entropy.max()
        if collapsed:
            yield Symptom(
                "Collapsed entropy.",
                f"It fell from {entropy.max():.3g} to {entropy[-1]:.3g}, "
                "so the policy has all but stopped exploring. "
                "Unless the task is solved, raise ent_coef or lower the learning rate.",
            )


def _collapse(courses: dict[str, Course]) -> Iterator[Symptom]:
    """Lately it has lost over half of what it had gained, and by far more than it usually wavers."""
    for name in (name for name in names.RETURNS if name in courses):
        steps, means = courses[name]
        # Two stretches in a row, so that one lucky or unlucky stretch decides nothing.
        held, now = np.minimum(means[:-1], means[1:]), means[-2:].max()
        top = int(held.argmax())
        gain, loss = held[top] - means[: top + 1].min(), held[top] - now
        noise = np.median(np.abs(np.diff(means)))
        if min(gain, loss) > 5 * noise and loss > gain / 2:
            sound = int(np.flatnonzero(means >= held[top] - gain / 10)[-1])
            yield Symptom(
                "The return collapsed.",
                f"{name} fell from about {held[top]:.4g} to {now:.4g} after step {steps[sound]:,}. "
                "A lower learning rate from before the fall often avoids it.",
                steps[sound],
            )
