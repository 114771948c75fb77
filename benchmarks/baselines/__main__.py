"""It needs a running server. Stop either at any time: the same command goes on with the same runs.

To run a benchmark anew, delete it on the server. The exit code is 1 after a miss.
"""

import argparse
import sys
from datetime import date
from pathlib import Path

from benchmarks.baselines import table
from benchmarks.baselines.marks import MARKS, Scores
from benchmarks.measuring import describe_machine
from benchmarks.scores import datasets
from benchmarks.scores.table import replace_table
from rlcore.spec import text
from rldeck import Client
from rldeck.replies import Benchmark, BenchmarkSummary

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs/reference/baselines.md"
PROJECT = "baselines"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(MARKS), default=list(MARKS))
    with Client() as client:
        launched = {name: _launch(client, name) for name in parser.parse_args().only}
        met = [_report(client, name, client.benchmarks.wait(one)) for name, one in launched.items()]
    return int(not all(met))


def _launch(client: Client, name: str) -> BenchmarkSummary:
    if found := [one for one in client.benchmarks.all() if one.name == name]:
        return found[0]
    spec = text.read_file(Path(__file__).with_name("specs") / f"{name}.yaml") | {
        "name": name,
        "project": PROJECT,
    }
    if "dataset" in spec and spec["dataset"] not in (one.name for one in client.datasets.all()):
        recipe = ROOT / ".tools/scores", "Pendulum-v1", "mixed"
        datasets.prepare(*recipe)
        client.datasets.upload(spec["dataset"], datasets.path(*recipe))
    return client.benchmarks.submit(spec)


def _report(client: Client, name: str, benchmark: Benchmark) -> bool:
    """Whether all its marks were met."""
    if unfinished := set(benchmark.counts) - {"succeeded"}:
        sys.exit(
            f"Some runs of {name} are {min(unfinished)}. Go on with: rldeck benchmark rerun {benchmark.id}"
        )
    marks, default = MARKS[name], benchmark.statistics["metric"]
    by_metric = {
        metric: _scores(client, benchmark, metric)
        for metric in dict.fromkeys(mark.metric or default for mark in marks)
    }
    parts = [table.markdown(marks, by_metric, default)]
    for metric in by_metric:
        picture = f"images/baseline-{name}{'' if metric == default else '-' + metric.rpartition('/')[2]}.png"
        client.figure(PAGE.parents[1] / picture, benchmark, metric=metric, centre="mean")
        parts.append(f"![{metric} over the steps of training, as the mean of the seeds](../{picture})")
    parts.append(f"Scored on {date.today()}. Machine: {describe_machine()}.")
    replace_table(PAGE, f"<!-- Written by make baselines: {name} -->", parts)
    print(parts[0], end="\n\n", flush=True)
    return all(
        not mark.is_met or table.verdict(mark, by_metric[mark.metric or default]) == "met" for mark in marks
    )


def _scores(client: Client, benchmark: Benchmark, metric: str) -> Scores:
    result = client.statistics(benchmark, metric=metric)
    return {
        (method["name"], env["name"]): cell["scores"]
        for method in result["methods"]
        for env, cell in zip(result["environments"], method["cells"], strict=True)
    }


if __name__ == "__main__":
    sys.exit(main())
