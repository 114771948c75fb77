"""Checks training on a GPU, times it, and writes one report. It goes on past each failure."""

import argparse
import os
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.gpu_check import machine_checks, timings, training_checks
from benchmarks.gpu_check.isolation import Check, Result, run_isolated
from benchmarks.measuring import describe_machine
from benchmarks.training.workloads import STEADY_STATE
from tests.gpu_cases import CASES

MAX_PROCESSES = 12
# Training has this much of the time, so that a slow host still gets to the rest.
TRAINING_SHARE = 0.5


def checks(title: str, function: Callable[[str], str], arguments: Iterable[str]) -> dict[str, Check]:
    return {f"{title}: {argument}": partial(function, argument) for argument in arguments}


def write_report(path: Path, results: list[Result]) -> None:
    lines = [
        f"# GPU check\n\nOn {describe_machine()}.\n\n| Check | Result | Seconds | Found |\n|---|---|--:|---|"
    ]
    lines += [f"| {one.name} | {one.verdict} | {one.seconds:.0f} | {one.summary} |" for one in results]
    lines += [f"\n## {one.name}\n\n```\n{one.text}\n```" for one in results if one.verdict == "failed"]
    path.write_text("\n".join(lines) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--report", type=Path, default=Path("gpu-check.md"))
    parser.add_argument("--seconds", type=float, default=560, help="What has not ended by then is stopped.")
    parser.add_argument("--only", nargs="+", default=[""], help="Words of the checks' names.")
    parser.add_argument("--simulated", action="store_true", help="Train on the tests' simulated GPU.")
    options = parser.parse_args()
    results: list[Result] = []
    began = time.monotonic()

    def run(group: dict[str, Check], processes: int = 1, share: float = 1) -> None:
        names = [name for name in group if any(word in name for word in options.only)]
        deadline = began + share * options.seconds
        with ThreadPoolExecutor(processes) as threads:
            for result in threads.map(lambda name: run_isolated(name, group[name], deadline), names):
                print(f"{result.verdict:8} {result.name}: {result.summary}", flush=True)
                results.append(result)
                # After each, as the visit may be cut short.
                write_report(options.report, results)

    run({"Discovery": machine_checks.discovery, "Context size": machine_checks.context_size})
    on_gpu = training_checks.on_simulated_gpu if options.simulated else training_checks.on_gpu
    training = checks("Train and resume", on_gpu, CASES)
    if not options.simulated:
        training |= checks("No waiting", training_checks.never_waits, ("ppo", "dqn", "sac"))
    run(training, min(os.cpu_count() or 1, MAX_PROCESSES), TRAINING_SHARE)
    run({"Memory cap": machine_checks.memory_cap, "Four runs on one GPU": machine_checks.four_runs})
    run(checks("Speed", timings.against_stable_baselines3, STEADY_STATE))
    run(checks("CPU or GPU", timings.cpu_against_gpu, timings.WIDTHS))
    passed = sum(result.verdict == "passed" for result in results)
    print(f"{passed} of {len(results)} passed. The report is {options.report}.")
    sys.exit(not results or passed < len(results))


if __name__ == "__main__":
    main()
