"""A benchmark's scores beside its marks, as a Markdown table."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from scipy import stats

from benchmarks.baselines.marks import Mark, Scores
from benchmarks.scores.table import table_of


def verdict(mark: Mark, scores: Scores) -> str:
    if not mark.is_met:
        return ""
    return "met" if mark.is_met(scores[mark.variant, mark.env], scores) else "**missed**"


def markdown(marks: Sequence[Mark], by_metric: Mapping[str, Scores], default_metric: str) -> str:
    rows = []
    for mark in marks:
        scores = by_metric[metric := mark.metric or default_metric]
        own = scores[mark.variant, mark.env]
        rows.append(
            {
                "Algorithm": mark.variant,
                "Environment": mark.env,
                "Metric": f"`{metric}`" if len(by_metric) > 1 else "",
                "Seeds": str(len(own)),
                **_summary(own),
                "Published": mark.published,
                "Mark": f"{mark.words}: {verdict(mark, scores)}" if mark.words else "",
            }
        )
    return table_of(rows, text_columns=("Algorithm", "Environment", "Metric", "Mark"))


def _summary(scores: list[float]) -> dict[str, str]:
    if len(scores) == 1:
        return {"Score": _rounded(scores[0])}
    low, high = stats.t.interval(0.95, len(scores) - 1, fmean(scores), stats.sem(scores) or 1e-12)
    return {
        "Mean (95% CI)": f"{_rounded(fmean(scores))} ({_rounded(low)} to {_rounded(high)})",
        "Range": f"{_rounded(min(scores))} to {_rounded(max(scores))}",
    }


def _rounded(value: float) -> str:
    return f"{value:,.{1 if abs(value) < 1000 else 0}f}"
