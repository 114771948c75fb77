"""Measures steps per second in the steady state, and the wall time of a short run."""

import argparse
import math
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, closing
from statistics import median
from typing import Any

from benchmarks.measuring import ROUNDS, describe_machine, print_misses, print_row
from benchmarks.training.runner import LibraryProcess
from benchmarks.training.workloads import (
    MINIMUM_SPEEDUPS,
    SHORT_RUN,
    SOLVED_RETURN,
    STEADY_STATE,
    TARGET_SPEEDUPS,
)

SB3 = "Stable-Baselines3"
PEERS = {SB3: {"package": "stable_baselines3"}, "SBX": {"package": "sbx"}}
CPU_LIBRARIES: dict[str, dict[str, Any]] = {"rldeck": {}, "rldeck, eager": {"execution": "eager"}, **PEERS}
GPU_LIBRARIES: dict[str, dict[str, Any]] = {
    "rldeck": {"resources": {"device": "cuda"}},
    "rldeck, eager": {"resources": {"device": "cuda"}, "execution": "eager"},
    SB3: PEERS[SB3] | {"device": "cuda"},
}


def steady_state(name: str, libraries: dict[str, dict[str, Any]]) -> float:
    """Prints a workload's row, and returns the speed-up over Stable-Baselines3."""
    throughputs = defaultdict(list)
    with ExitStack() as stack:
        cache = stack.enter_context(tempfile.TemporaryDirectory())
        processes = {
            library: stack.enter_context(
                closing(LibraryProcess("rounds", STEADY_STATE[name], cache, **options))
            )
            for library, options in libraries.items()
        }
        # The first round starts the library and compiles, and is not timed.
        steps = {library: next(process) for library, process in processes.items()}
        for _ in range(ROUNDS):
            for library, process in processes.items():
                before, started = steps[library], time.perf_counter()
                steps[library] = next(process)
                throughputs[library].append((steps[library] - before) / (time.perf_counter() - started))
    medians = {library: median(values) for library, values in throughputs.items()}
    ratios = [f"{medians['rldeck'] / medians[peer]:.1f}x" for peer in PEERS if peer in medians]
    print_row(name, *(f"{throughput:,.0f}" for throughput in medians.values()), *ratios)
    return float(medians["rldeck"] / medians[SB3])


def misses(speedups: dict[str, float]) -> list[str]:
    return [
        f"{name} is {speedup:.2f}x as fast as {SB3}. The target is {TARGET_SPEEDUPS[name]}x"
        + (f", and the minimum {MINIMUM_SPEEDUPS[name]}x." if speedup < MINIMUM_SPEEDUPS[name] else ".")
        for name, speedup in speedups.items()
        if speedup < TARGET_SPEEDUPS[name]
    ]


def short_run(cache: str, seed: int, options: dict[str, Any]) -> tuple[float, float]:
    """Seconds from the start of the process until it is solved, and until its budget is spent."""
    started = time.perf_counter()
    with closing(LibraryProcess("evaluations", SHORT_RUN, cache, seed=seed, **options)) as process:
        scores = [(score, time.perf_counter() - started) for score in process]
    return next((seconds for score, seconds in scores if score >= SOLVED_RETURN), math.inf), scores[-1][1]


def short_runs() -> None:
    compiled = {"execution": "compiled"}
    # In this order, so that each seed's cache is first empty and then full.
    variants = {
        "rldeck, cold": {},
        "rldeck, warm": {},
        "compiled, cold": compiled,
        "compiled, warm": compiled,
    }
    times = defaultdict(list)
    for seed in range(ROUNDS):
        with tempfile.TemporaryDirectory() as cache:
            for variant, options in (variants | PEERS).items():
                times[variant].append(short_run(cache, seed, options))
    print_row("PPO on CartPole", "Seconds until solved", f"Seconds for {SHORT_RUN.steps:,} steps")
    print_row("---", "--:", "--:")
    for variant, results in times.items():
        columns = zip(*results, strict=True)
        print_row(
            variant, *(f"{median(column):.1f} ({min(column):.1f} to {max(column):.1f})" for column in columns)
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", nargs="+", choices=[*STEADY_STATE, "short-run"], default=[*STEADY_STATE, "short-run"]
    )
    parser.add_argument("--cuda", action="store_true", help="CUDA: measure the steady state on a GPU.")
    options = parser.parse_args()
    libraries = GPU_LIBRARIES if options.cuda else CPU_LIBRARIES
    columns = [*libraries, *(f"Against {peer}" for peer in PEERS if peer in libraries)]
    print(f"Steps per second, measured on {describe_machine()}.\n")
    print_row("Workload", *columns)
    print_row("---", *["--:"] * len(columns))
    speedups = {name: steady_state(name, libraries) for name in STEADY_STATE if name in options.only}
    if not options.cuda:
        print_misses(misses(speedups))
    if "short-run" in options.only and not options.cuda:
        print()
        short_runs()


if __name__ == "__main__":
    main()
