"""Trains the presets and scores them on fresh episodes: python benchmarks/scores.py [--seeds 0 1 2]."""

import argparse
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean, median
from typing import NamedTuple

import rlcore
from rlcore.folder import RunFolder
from rlcore.spec.plan import Plan, plans
from rlcore.spec.resolve import resolve

FRESH_EPISODES = 100
# No run has this seed, so none of these episodes helped to choose a snapshot.
FRESH_SEED = 2**32


class Row(NamedTuple):
    algorithm: str
    env: str
    steps: int
    mark: float


class Scores(NamedTuple):
    best: float
    final: float
    seconds: float


ROWS = [
    Row("ppo", "CartPole-v1", 100_000, 475),
    Row("dqn", "CartPole-v1", 50_000, 475),
    Row("sac", "Pendulum-v1", 20_000, -200),
]


def score(plan: Plan) -> Scores:
    with tempfile.TemporaryDirectory() as folder:
        run, started = RunFolder(Path(folder), plan), time.monotonic()
        evaluations = [
            (point.value, point.step)
            for report in run.train()
            for point in report.points
            if point.name == "eval/return"
        ]
        seconds, snapshots = time.monotonic() - started, run.snapshots()
        best, final = (
            fmean(rlcore.evaluate(snapshots[step], episodes=FRESH_EPISODES, envs=20, seed=FRESH_SEED))
            for step in (max(evaluations)[1], max(snapshots))
        )
    return Scores(best, final, seconds)


def summary(values: list[float]) -> str:
    return f"{median(values):.0f} ({min(values):.0f} to {max(values):.0f})"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--algorithms", nargs="+", default=[row.algorithm for row in ROWS])
    options = parser.parse_args()
    print("| Algorithm | Environment | Steps | Mark | Best snapshot | Final snapshot | Seconds a seed |")
    print("|---|---|--:|--:|--:|--:|--:|")
    missed = False
    for row in (row for row in ROWS if row.algorithm in options.algorithms):
        spec = resolve(
            {"algorithm": row.algorithm, "env": row.env, "steps": row.steps, "seeds": options.seeds}
        )
        best, final, seconds = (list(column) for column in zip(*map(score, plans(spec)), strict=True))
        miss = median(best) < row.mark
        missed |= miss
        cells = [row.algorithm, row.env, f"{row.steps:,}", f"{row.mark:g}", summary(best) + " MISSED" * miss]
        print("|", " | ".join([*cells, summary(final), f"{median(seconds):.0f}"]), "|", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
