"""Stop it at any time: the same command continues from the last snapshots.

A table is rewritten once all its rows have been scored on this machine. The exit code is 1 after a miss.
"""

import argparse
import multiprocessing
import os
import signal
import sys
from datetime import date
from functools import partial
from pathlib import Path

from benchmarks.measuring import describe_machine
from benchmarks.scores import datasets, results, seeds, table
from benchmarks.scores.rows import ROWS, TABLES, Row
from rlcore.spec.plan import plans

ROOT = Path(__file__).parents[2]


def main() -> int:
    options = _options()
    root, missed = options.folder.resolve(), False
    for name in options.tables:
        chosen = [
            row for row in TABLES[name] if row.algorithm in options.algorithms and row.env in options.envs
        ]
        if not chosen:
            continue
        _train(root, chosen, options.jobs)
        scored = [result for row in TABLES[name] if (result := results.stored(root, row))]
        print(table.markdown(scored), end="\n\n", flush=True)
        missed |= any(result.miss() for result in scored)
        if len(scored) == len(TABLES[name]):
            caption = f"One run of `make scores`, finished on {date.today()}. Machine: {describe_machine()}."
            table.write(options.page, name, scored, caption)
        else:
            print(f"To put this on the page, score the other rows too: --tables {name}\n", flush=True)
    return int(missed)


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    for flag, choices in {
        "--tables": list(TABLES),
        "--algorithms": sorted({row.algorithm for row in ROWS}),
        "--envs": sorted({row.env for row in ROWS}),
    }.items():
        parser.add_argument(flag, nargs="+", choices=choices, default=choices)
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="Seeds that train at once.")
    parser.add_argument(
        "--folder", type=Path, default=ROOT / ".tools/scores", help="Delete it to start anew."
    )
    parser.add_argument("--page", type=Path, default=ROOT / "docs/reference/scores.md")
    return parser.parse_args()


def _train(root: Path, rows: list[Row], jobs: int) -> None:
    """Scores every seed of the rows and of their baselines."""
    for env, kind in {(row.env, row.dataset) for row in rows if row.dataset}:
        datasets.prepare(root, env, kind)
    wanted = [
        plan for row in [*rows, *(row.baseline for row in rows)] if row for plan in plans(row.spec(root))
    ]
    context = multiprocessing.get_context("spawn")
    with context.Pool(jobs, signal.signal, (signal.SIGINT, signal.SIG_IGN)) as pool:
        for plan, _ in zip(wanted, pool.imap(partial(seeds.score, root), wanted), strict=True):
            print(f"Scored {plan.spec.algorithm} on {plan.spec.env}, seed {plan.seed}.", file=sys.stderr)
        pool.close()
        pool.join()


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit("Stopped. Run the same command to continue.")
