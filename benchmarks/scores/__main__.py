"""Stop it at any time. The same command carries on from the last snapshots."""

import argparse
import multiprocessing
import os
import signal
import sys
from functools import partial
from pathlib import Path

from benchmarks.scores import datasets, seeds, table
from benchmarks.scores.rows import ROWS, Row
from rlcore.spec.plan import plans

ROOT = Path(__file__).parents[2]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--algorithms", nargs="+", choices=sorted({row.algorithm for row in ROWS}))
    parser.add_argument("--envs", nargs="+", choices=sorted({row.env for row in ROWS}))
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="Seeds that train at once.")
    parser.add_argument(
        "--folder", type=Path, default=ROOT / ".tools/scores", help="Delete it to start anew."
    )
    parser.add_argument("--page", type=Path, default=ROOT / "docs/algorithms.md")
    options = parser.parse_args()
    chosen = [
        row
        for row in ROWS
        if row.algorithm in (options.algorithms or [row.algorithm]) and row.env in (options.envs or [row.env])
    ]
    root = options.folder.resolve()
    wanted = [plan for row in chosen for own in (row, row.beats) if own for plan in plans(own.spec(root))]
    recorded = sorted({(row.env, row.dataset) for row in chosen if row.dataset})
    ends = {env: datasets.prepare(root, env, kind) for env, kind in recorded}

    def scores(row: Row | None) -> list[seeds.Scores | None]:
        return [seeds.stored(root, plan) for plan in plans(row.spec(root))] if row else []

    lines: list[str] = []
    context = multiprocessing.get_context("spawn")
    with context.Pool(options.jobs, signal.signal, (signal.SIGINT, signal.SIG_IGN)) as pool:
        for _ in pool.imap(partial(seeds.score, root), wanted):
            while chosen and all(own := scores(chosen[0])) and all(rival := scores(chosen[0].beats)):
                row = chosen.pop(0)
                lines.append(table.line(row, [*filter(None, own)], [*filter(None, rival)], ends.get(row.env)))
                print(lines[-1], flush=True)
                table.write(options.page, ROWS, lines)
        pool.close()
        pool.join()
    return int(any(table.MISS in line for line in lines))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit("Stopped. Run the same command to carry on.")
