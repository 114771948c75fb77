"""Measures live charts, long series and long lists, on SQLite and PostgreSQL, at full size and a tenth."""

import argparse
import sys
from collections import defaultdict
from contextlib import closing

import psutil

from benchmarks.dashboard import lab, lists, live, series
from benchmarks.dashboard.results import Benchmark, Measurement
from benchmarks.measuring import describe_machine, memory_growth, print_misses, print_row
from tests.rig.stack import Stack

SCALABLE = (
    series.one_series,
    series.many_metrics,
    series.long_series,
    lists.first_page,
    lists.comparison,
    live.latency,
)
FIXED_SIZE = (
    live.first_step,
    live.under_a_worker,
    live.under_an_http_worker,
    live.trainer_memory,
    lab.lab,
    lab.large_lab,
)
BENCHMARKS = {benchmark.__name__: benchmark for benchmark in (*FIXED_SIZE, *SCALABLE)}
SIZES = {"full": 1.0, "tenth": 0.1}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    parser.add_argument("--on", nargs="+", choices=["SQLite", "PostgreSQL"], default=["SQLite", "PostgreSQL"])
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    options = parser.parse_args()
    # The header of each column, and the setups whose results it shows.
    columns = {database: [(database, "full")] for database in options.on if "full" in options.sizes}
    if "tenth" in options.sizes:
        columns[f"At a tenth of the size: {'; '.join(options.on)}"] = [
            (database, "tenth") for database in options.on
        ]
    print(f"Measured on {describe_machine()}.\n")
    print_row("What", *columns)
    print_row("---", *["--:"] * len(columns))
    misses = []
    for name in options.only:
        rows: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for column, setups in columns.items():
            for database, size in setups:
                if size != "full" and BENCHMARKS[name] not in SCALABLE:
                    continue
                print(f"{name} on {database}, {size}", file=sys.stderr)
                for title, text, missed_target in _run(BENCHMARKS[name], database, SIZES[size]):
                    rows[title][column].append(text)
                    if missed_target and size == "full":
                        misses.append(f"{title}, on {database}: {text}. The target is {missed_target}.")
        for title, cells in rows.items():
            print_row(title, *("; ".join(cells[column]) for column in columns))
    print_misses(misses)


def _run(benchmark: Benchmark, database: str, scale: float) -> list[Measurement]:
    with closing(Stack(database == "PostgreSQL", {"RLDECK_PLUGINS": "benchmarks.dashboard.envs"})) as stack:
        stack.api.get("/runs")
        with memory_growth({"web": psutil.Process(stack.web.popen.pid)}) as growth:
            measurements = list(benchmark(stack, scale))
    return [*measurements, Measurement("Peak memory growth of the web process", f"{growth['web']:.0f} MB")]


if __name__ == "__main__":
    main()
