"""Steps per second in the steady state, and the whole time of a short run."""

import argparse
import math
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, closing
from statistics import median
from typing import Any

from benchmarks.measuring import ROUNDS, row
from benchmarks.training.contender import Contender
from benchmarks.training.workloads import SHORT_RUN, SOLVED, STEADY

SB3 = "Stable-Baselines3"
PEERS = {SB3: {"package": "stable_baselines3"}, "SBX": {"package": "sbx"}}
ON_A_CPU: dict[str, dict[str, Any]] = {"rldeck": {}, "rldeck, eager": {"execution": "eager"}, **PEERS}
ON_A_GPU: dict[str, dict[str, Any]] = {
    "rldeck": {"resources": {"device": "cuda"}},
    "rldeck, eager": {"resources": {"device": "cuda"}, "execution": "eager"},
    SB3: PEERS[SB3] | {"device": "cuda"},
}


def steady(name: str, libraries: dict[str, dict[str, Any]]) -> None:
    paces = defaultdict(list)
    with ExitStack() as stack:
        cache = stack.enter_context(tempfile.TemporaryDirectory())
        contenders = {
            library: stack.enter_context(closing(Contender("rounds", STEADY[name], cache, **options)))
            for library, options in libraries.items()
        }
        # The first round starts the library and compiles, and is not timed.
        steps = {library: next(contender) for library, contender in contenders.items()}
        for _ in range(ROUNDS):
            for library, contender in contenders.items():
                before, started = steps[library], time.perf_counter()
                steps[library] = next(contender)
                paces[library].append((steps[library] - before) / (time.perf_counter() - started))
    medians = {library: median(own) for library, own in paces.items()}
    ratios = [f"{medians['rldeck'] / medians[peer]:.1f}x" for peer in PEERS if peer in medians]
    row(name, *(f"{pace:,.0f}" for pace in medians.values()), *ratios)


def short_run(cache: str, seed: int, options: dict[str, Any]) -> tuple[float, float]:
    """Seconds from the start of the process until it is solved, and until its budget is spent."""
    started = time.perf_counter()
    with closing(Contender("evaluations", SHORT_RUN, cache, seed=seed, **options)) as contender:
        scores = [(score, time.perf_counter() - started) for score in contender]
    return next((seconds for score, seconds in scores if score >= SOLVED), math.inf), scores[-1][1]


def short_runs() -> None:
    compiled = {"execution": "compiled"}
    # In this order, so that each seed's cache is first empty and then full.
    ways = {"rldeck, cold": {}, "rldeck, warm": {}, "compiled, cold": compiled, "compiled, warm": compiled}
    times = defaultdict(list)
    for seed in range(ROUNDS):
        with tempfile.TemporaryDirectory() as cache:
            for way, options in (ways | PEERS).items():
                times[way].append(short_run(cache, seed, options))
    row("PPO on CartPole", "Seconds until solved", f"Seconds for {SHORT_RUN.steps:,} steps")
    row("---", "--:", "--:")
    for way, own in times.items():
        columns = zip(*own, strict=True)
        row(way, *(f"{median(column):.1f} ({min(column):.1f} to {max(column):.1f})" for column in columns))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=[*STEADY, "short-run"], default=[*STEADY, "short-run"])
    parser.add_argument("--cuda", action="store_true", help="The steady state on a GPU.")
    options = parser.parse_args()
    libraries = ON_A_GPU if options.cuda else ON_A_CPU
    columns = [*libraries, *(f"Against {peer}" for peer in PEERS if peer in libraries)]
    row("Steps per second", *columns)
    row("---", *["--:"] * len(columns))
    for name in STEADY:
        if name in options.only:
            steady(name, libraries)
    if "short-run" in options.only and not options.cuda:
        print()
        short_runs()


if __name__ == "__main__":
    main()
