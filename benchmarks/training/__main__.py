"""Measures steps per second in the steady state, and the wall time of a short run."""

import argparse
import io
import math
import subprocess
import tarfile
import tempfile
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.measuring import ROUNDS, describe_machine, print_misses, print_row
from benchmarks.training.profiler import PARTS
from benchmarks.training.runner import ROOT, LibraryProcess, throughputs
from benchmarks.training.workloads import (
    COMPARISONS,
    GPU_LIBRARIES,
    MINIMUM_SPEEDUPS,
    SB3,
    SB3_OPTIONS,
    SHORT_RUN,
    SOLVED_RETURN,
    STEADY_STATE,
    TARGET_SPEEDUPS,
)

RELEASE, RELEASE_COMMIT = "rldeck 0.2.0", "62e0b42"
PEERS = {SB3: SB3_OPTIONS, "SBX": {"package": "sbx"}}
CPU_LIBRARIES: dict[str, dict[str, Any]] = {"rldeck": {}, "rldeck, eager": {"execution": "eager"}, **PEERS}


def steady_states(names: list[str], libraries: dict[str, dict[str, Any]], cache: str) -> dict[str, float]:
    """Prints their table, and returns the speed-ups over Stable-Baselines3."""
    against = [library for library in (RELEASE, *PEERS) if library in libraries]
    print_header("Workload", *libraries, *(f"Against {library}" for library in against))
    speedups = {}
    for name in names:
        speeds = throughputs(STEADY_STATE[name], libraries, cache)
        ratios = [f"{speeds['rldeck'] / speeds[library]:.2f}x" for library in against]
        print_row(name, *(f"{speed:,.0f}" for speed in speeds.values()), *ratios)
        speedups[name] = speeds["rldeck"] / speeds[SB3]
    return speedups


def comparisons(names: list[str], cache: str) -> None:
    print_header("Workload", "Peer", "rldeck", "The peer", "Speed-up")
    missed = []
    for name in names:
        workload, options, peer, peer_options, minimum, target = COMPARISONS[name]
        ours, theirs = throughputs(workload, {"rldeck": options, peer: peer_options}, cache).values()
        print_row(name, peer, f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.2f}x")
        missed += miss(name, ours / theirs, peer, minimum, target)
    print_misses(missed)


def profiles(names: list[str], cache: str) -> None:
    print_header("Workload", *PARTS)
    for name in names:
        workload, options = COMPARISONS[name][:2] if name in COMPARISONS else (STEADY_STATE[name], {})
        with closing(LibraryProcess("profile", workload, cache, **options)) as shares:
            print_row(name, *(f"{share:.0%}" for share in shares))


def print_header(*columns: str) -> None:
    print()
    print_row(*columns)
    print_row("---", *["--:"] * (len(columns) - 1))


def miss(name: str, speedup: float, peer: str, minimum: float, target: float) -> list[str]:
    ending = f", and the minimum {minimum}x." if speedup < minimum else "."
    return [f"{name} is {speedup:.2f}x as fast as {peer}. The target is {target}x{ending}"] * (
        speedup < target
    )


def misses(speedups: dict[str, float]) -> list[str]:
    return [
        text
        for name, speedup in speedups.items()
        for text in miss(name, speedup, SB3, MINIMUM_SPEEDUPS[name], TARGET_SPEEDUPS[name])
    ]


def released(folder: Path) -> dict[str, dict[str, Any]]:
    """The last release as one more library, if this checkout has its history."""
    archive = subprocess.run(["git", "archive", RELEASE_COMMIT], cwd=ROOT, capture_output=True, check=False)
    if archive.returncode:
        print(f"{RELEASE} is left out: this checkout does not have it.")
        return {}
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return {RELEASE: {"checkout": str(folder)}}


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
    print_header("PPO on CartPole", "Seconds until solved", f"Seconds for {SHORT_RUN.steps:,} steps")
    for variant, results in times.items():
        columns = zip(*results, strict=True)
        print_row(
            variant, *(f"{median(column):.1f} ({min(column):.1f} to {max(column):.1f})" for column in columns)
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    choices = [*STEADY_STATE, *COMPARISONS, "profile", "short-run"]
    parser.add_argument("--only", nargs="+", choices=choices, default=choices)
    parser.add_argument("--cuda", action="store_true", help="CUDA: measure the steady state on a GPU.")
    options = parser.parse_args()
    steady, compared = (
        [name for name in table if name in options.only] for table in (STEADY_STATE, COMPARISONS)
    )
    print(f"Steps per second, measured on {describe_machine()}.")
    with tempfile.TemporaryDirectory() as cache:
        if options.cuda:
            steady_states(steady, GPU_LIBRARIES, cache)
            return
        if steady:
            print_misses(
                misses(steady_states(steady, CPU_LIBRARIES | released(Path(cache, "release")), cache))
            )
        if compared:
            comparisons(compared, cache)
        if "profile" in options.only:
            profiles(steady + compared, cache)
    if "short-run" in options.only:
        short_runs()


if __name__ == "__main__":
    main()
