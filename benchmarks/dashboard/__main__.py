"""Live curves, long series and long lists, on SQLite and PostgreSQL, at full size and at a tenth."""

import argparse
import sys
from collections import defaultdict
from contextlib import closing

import psutil

from benchmarks.dashboard import lists, live, series
from benchmarks.measuring import memory_growth, row
from tests.rig.stack import Stack

SIZED = (series.one_series, series.long_series, lists.first_page, lists.comparison, live.latency)
UNSIZED = (live.first_step, live.under_a_worker, live.trainer_memory)
MEASURES = {measure.__name__: measure for measure in (*UNSIZED, *SIZED)}
SIZES = {"full": 1.0, "tenth": 0.1}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=MEASURES, default=list(MEASURES))
    parser.add_argument("--on", nargs="+", choices=["SQLite", "PostgreSQL"], default=["SQLite", "PostgreSQL"])
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    options = parser.parse_args()
    columns = [(database, size) for size in options.sizes for database in options.on]
    row("", *(f"{database}, {size}" for database, size in columns))
    row("---", *["--:"] * len(columns))
    for measure in map(MEASURES.__getitem__, options.only):
        figures: dict[str, dict[tuple[str, str], str]] = defaultdict(dict)
        for database, size in columns:
            if measure in SIZED or size == "full":
                print(f"{measure.__name__} on {database}, {size}", file=sys.stderr)
                for title, figure in _measured(measure, database, SIZES[size]).items():
                    figures[title][database, size] = figure
        for title, own in figures.items():
            row(title, *(own.get(column, "") for column in columns))


def _measured(measure: series.Measure, database: str, share: float) -> dict[str, str]:
    with closing(Stack(database == "PostgreSQL", {"RLDECK_PLUGINS": "benchmarks.dashboard.envs"})) as stack:
        stack.api.get("/runs")
        with memory_growth({"web": psutil.Process(stack.web.popen.pid)}) as growth:
            figures = dict(measure(stack, share))
    return figures | {"The web process's peak growth meanwhile": f"{growth['web']:.0f} MB"}


if __name__ == "__main__":
    main()
