"""Judges the rows, and puts them on the page."""

import re
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from benchmarks.scores.datasets import Ends
from benchmarks.scores.rows import Row
from benchmarks.scores.seeds import Scores, standing_still
from rlcore.envs.task_families import BANDITS, POINT_NAVIGATION
from rlcore.spec.plan import plans

START, END = "<!-- Written by make scores. -->\n", "<!-- End of the scores. -->"
HEAD = [
    "| Algorithm | Environment | Steps | Best snapshot | Final snapshot | Seconds | Published | Mark | |",
    "|---|---|--:|--:|--:|--:|--:|--:|---|",
]
MISS = "**Miss**"


def line(row: Row, scores: Sequence[Scores], rival: Sequence[Scores], ends: Ends | None = None) -> str:
    """`rival` has the scores of `row.beats`."""
    best, mark, verdict = [own.best for own in scores], "", ""
    judged = [own.final for own in scores] if row.dataset else best
    if row.beats:
        bars = _bars(row.beats, scores, rival)
        mark = "all above " + ", ".join(f"{_figure(bar)} {name}".strip() for name, bar in bars.items())
        verdict = "Met" if min(judged) > max(bars.values()) else MISS
    elif row.of_the_expert and ends:
        bar = ends.random + row.of_the_expert * (ends.expert - ends.random)
        mark = f"{_figure(bar)}, from {_figure(ends.random)} to {_figure(ends.expert)}"
        verdict = "Met" if median(judged) >= bar else MISS
    elif row.mark is not None:
        mark, verdict = f"{row.mark:g}", "Met" if median(best) >= row.mark else MISS
    cells = [
        f"{row.spec().steps:,}",
        _spread(best),
        _spread([own.final for own in scores]),
        f"{median(own.seconds for own in scores):.0f}",
        *(row.published, mark, verdict),
    ]
    return f"{_opening(row)} {' | '.join(cells)} |"


def _bars(beaten: Row, scores: Sequence[Scores], rival: Sequence[Scores]) -> dict[str, float]:
    bars = {"blind" if beaten.env in (POINT_NAVIGATION, BANDITS) else "": max(own.best for own in rival)}
    if unadapted := [own.unadapted for own in scores if own.unadapted is not None]:
        bars["unadapted"] = max(unadapted)
    if beaten.env == POINT_NAVIGATION:
        bars["still"] = standing_still(plans(beaten.spec())[0])
    return bars


def _opening(row: Row) -> str:
    return f"| {row.label} | {row.env} |"


def _spread(values: Sequence[float]) -> str:
    extremes = f" ({_figure(min(values))} to {_figure(max(values))})" * (len(values) > 1)
    return _figure(median(values)) + extremes


def _figure(value: float) -> str:
    return f"{value:.2f}" if abs(value) <= 10 else f"{value:,.0f}"


def write(page: Path, rows: Sequence[Row], fresh: Sequence[str]) -> None:
    """A row with no fresh line keeps the one that it has."""
    before, old, after = re.split(f"{re.escape(START)}|{re.escape(END)}", page.read_text(encoding="utf-8"))
    lines = [*fresh, *old.splitlines()]
    chosen = [next((own for own in lines if own.startswith(_opening(row))), None) for row in rows]
    table = "\n".join(["", *HEAD, *filter(None, chosen), "", ""])
    page.write_text(before + START + table + END + after, encoding="utf-8")
