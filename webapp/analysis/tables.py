"""The statistics as tables to paste: CSV and Markdown."""

import math
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from webapp.analysis.statistics import CellResult, EstimateOut, Statistics
from webapp.exchange.export import csv_text

AGGREGATES = {"iqm": "IQM", "median": "Median", "mean": "Mean", "optimality_gap": "Optimality gap"}


class TextTable(NamedTuple):
    caption: str
    rows: list[list[str]]
    """The header first."""


def number(value: float) -> str:
    """Formats a number to three significant digits, and all those before the point."""
    if not 1e-3 <= abs(value) < 1e9:
        text = f"{value:.3g}" if abs(value) > 1e-12 else "0"
    else:
        text = f"{value:,.{min(max(2 - math.floor(math.log10(abs(value))), 0), 3)}f}"
    return text.replace("-", "\N{MINUS SIGN}", 1) if text.startswith("-") else text


def with_interval(estimate: EstimateOut | None) -> str:
    if estimate is None:
        return "missing"
    ends = (
        ""
        if estimate.low is None or estimate.high is None
        else f" [{number(estimate.low)}, {number(estimate.high)}]"
    )
    return number(estimate.value) + ends


def seeds(cell: CellResult) -> str:
    others = {"failed": cell.failed, "unfinished": cell.unfinished, "lacking the metric": cell.lacking}
    parts = [
        cell.spread,
        f"n={len(cell.scores)}",
        *(f"{count} {kind}" for kind, count in others.items() if count),
    ]
    return ", ".join(filter(None, parts))


def score_of_a_run(result: Statistics) -> str:
    points = "last point" if result.last == 1 else f"mean of the last {result.last:,} points"
    return f"{result.metric}, {points} of each run" + (f" up to step {result.step:,}" if result.step else "")


def normalisation(result: Statistics) -> str:
    scales = "; ".join(
        f"{env.name} from {number(env.low or 0)} to {number(env.high or 0)}"
        for env in result.environments
        if env.aggregated
    )
    return f"0 to 1 stands for: {scales}."


def _scores(result: Statistics) -> TextTable:
    return TextTable(
        " ".join([f"{score_of_a_run(result)}: the IQM over seeds.", *result.notes]),
        [["Method", *(env.name for env in result.environments)]]
        + [
            [
                method.name,
                *(
                    f"{with_interval(cell.iqm)} ({seeds(cell)})" if cell else "missing"
                    for cell in method.cells
                ),
            ]
            for method in result.methods
        ],
    )


def aggregate_tables(result: Statistics) -> Iterator[TextTable]:
    if not result.thresholds:
        return
    yield TextTable(
        f"Normalised scores, with 95% stratified bootstrap intervals. {normalisation(result)}",
        [["Method", *AGGREGATES.values()]]
        + [
            [method.name, *(with_interval(getattr(method, key)) for key in AGGREGATES)]
            for method in result.methods
        ],
    )
    if result.improvements:
        yield TextTable(
            "The probability that a run of X beats a run of Y, with 95% stratified bootstrap intervals.",
            [["X", "Y", "Probability"]]
            + [[pair.method, pair.over, with_interval(pair.probability)] for pair in result.improvements],
        )


def markdown(result: Statistics) -> str:
    return as_markdown([_scores(result), *aggregate_tables(result)])


def as_markdown(tables: Iterable[TextTable]) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"[\\`*_<>|&$~]|\](?=[(\[:])", r"\\\g<0>", " ".join(text.split()))

    def line(cells: list[str]) -> str:
        return f"| {' | '.join(map(escaped, cells))} |"

    return "\n".join(
        "\n".join([escaped(caption), "", line(header), "|---" * len(header) + "|", *map(line, rows), ""])
        for caption, (header, *rows) in tables
    )


def csv(result: Statistics) -> str:
    """The statistics as CSV, one unrounded estimate a row."""

    def ends(estimate: EstimateOut | None) -> list[float | None]:
        return [estimate.value, estimate.low, estimate.high] if estimate else [None] * 3

    def interval(estimate: EstimateOut) -> list[object]:
        return [*ends(estimate), "" if estimate.low is None else "95% CI", *[None] * 4]

    header = [
        "statistic",
        "method",
        "environment",
        "other",
        "value",
        "low",
        "high",
        "spread",
        "seeds",
        "failed",
        "unfinished",
        "lacking",
    ]
    rows: list[list[object]] = [list(header)]
    for method in result.methods:
        for env, cell in zip(result.environments, method.cells, strict=True):
            counts = (
                [cell.spread, len(cell.scores), cell.failed, cell.unfinished, cell.lacking]
                if cell
                else ["", 0, 0, 0, 0]
            )
            rows.append(["iqm", method.name, env.name, "", *ends(cell.iqm if cell else None), *counts])
        present = {key: getattr(method, key) for key in AGGREGATES if getattr(method, key)}
        rows += [
            [f"normalised_{key}", method.name, "", "", *interval(estimate)]
            for key, estimate in present.items()
        ]
    rows += [
        ["improvement", pair.method, "", pair.over, *interval(pair.probability)]
        for pair in result.improvements
    ]
    return csv_text(rows)
