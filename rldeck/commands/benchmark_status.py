"""Follows a benchmark to its end, and prints its cells and differences."""

from typing import Any

from rldeck.client import Client
from rldeck.commands import output
from rldeck.commands.progress import ProgressBars
from rldeck.errors import CommandError
from rldeck.replies import Benchmark


def report(client: Client, benchmark: Benchmark, wait: bool, as_json: bool) -> None:
    if wait:
        benchmark = _followed(client, benchmark)
    if as_json:
        output.print_json(benchmark)
    else:
        output.print_table(("METHOD", "ENVIRONMENT", "IQM", "RUNS"), map(_cell, benchmark.cells))
        if benchmark.differences:
            print()
            output.print_table(("AHEAD", "OVER", "PROBABILITY", "VERDICT"), map(_pair, benchmark.differences))
    if wait and set(benchmark.counts) != {"succeeded"}:
        raise CommandError(f"Not all of its runs succeeded: {_counts(benchmark.counts)}.")


def _followed(client: Client, benchmark: Benchmark) -> Benchmark:
    with ProgressBars() as bars:
        for current in client.benchmarks.watch(benchmark):
            total = sum(current.counts.values())
            active = sum(current.counts.get(state, 0) for state in ("queued", "running"))
            bars.update("runs", total - active, total, current.state)
    return current


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count} {state}" for state, count in counts.items() if count)


def _cell(cell: dict[str, Any]) -> tuple[object, ...]:
    iqm = (cell["result"] or {}).get("iqm") or {}
    runs = "left out" if cell["skipped"] else _counts(cell["counts"] | {"deleted": len(cell["missing"])})
    return cell["variant"], cell["env"], iqm.get("value"), runs


def _pair(pair: dict[str, Any]) -> tuple[object, ...]:
    unsettled = (
        f"open: about {pair['more_seeds']} more seeds" if pair["more_seeds"] else "open: too close so far"
    )
    return (
        pair["method"],
        pair["over"],
        f"{pair['probability']:.2f}",
        "supported" if pair["supported"] else unsettled,
    )
