"""Formats results as Markdown tables, and puts them on the page."""

import re
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from benchmarks.scores.results import Result
from rlcore.spec import departures

START, END = "<!-- Written by make scores: {} -->", "<!-- End of the table. -->"
_TEXT_COLUMNS = ("Algorithm", "Environment", "Departures")


def table_of(rows: Sequence[dict[str, str]], text_columns: Sequence[str]) -> str:
    """A column that is empty in every row is left out."""
    heads = [head for head in rows[0] if any(row[head] for row in rows)]
    rule = "|" + "|".join("---" if head in text_columns else "--:" for head in heads) + "|"
    return "\n".join([_line(heads), rule, *(_line([row[head] for head in heads]) for row in rows)])


def markdown(results: Sequence[Result]) -> str:
    """Misses follow the table, in words."""
    table = table_of(list(map(_cells, results)), _TEXT_COLUMNS)
    misses = [
        f"{result.row.label} on {result.row.env} falls short. {miss}"
        for result in results
        if (miss := result.miss())
    ]
    return "\n\n".join([table, *misses])


def write(page: Path, name: str, results: Sequence[Result], caption: str) -> None:
    """Replaces the whole table, so that it never mixes rows from two machines or two runs."""
    replace_table(page, START.format(name), [markdown(results), caption])


def replace_table(page: Path, start: str, paragraphs: Sequence[str]) -> None:
    before, after = re.split(
        f"{re.escape(start)}.*?{re.escape(END)}", page.read_text(encoding="utf-8"), flags=re.DOTALL
    )
    page.write_text(before + "\n\n".join([start, *paragraphs, END]) + after, encoding="utf-8")


def _cells(result: Result) -> dict[str, str]:
    row, scores, reference = result.row, result.scores, result.reference
    return {
        "Algorithm": row.label,
        "Environment": row.env,
        "Steps": f"{row.spec().steps:,}",
        "Best snapshot": _median_and_range([seed.best for seed in scores]),
        "Final snapshot": _median_and_range([seed.final for seed in scores]),
        "Before adaptation": "" if result.unadapted is None else _rounded(result.unadapted),
        "Random policy": _rounded(reference.random) if reference else "",
        "Expert": _rounded(reference.expert) if reference else "",
        "Published": row.published,
        "Seconds": f"{median(seed.seconds for seed in scores):.0f}",
        # Its label names its extensions.
        "Departures": departures.in_words(row.spec().model_dump(mode="json") | {"extensions": []}),
    }


def _line(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _median_and_range(values: Sequence[float]) -> str:
    extremes = f" ({_rounded(min(values))} to {_rounded(max(values))})" * (len(values) > 1)
    return _rounded(median(values)) + extremes


def _rounded(value: float) -> str:
    return f"{value:.2f}" if abs(value) <= 10 else f"{value:,.0f}"
