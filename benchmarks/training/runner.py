"""Runs one library in a subprocess that is pinned to its cores. It advances one round per line of input."""

import json
import os
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import ExitStack, closing
from importlib import import_module
from pathlib import Path
from statistics import median
from typing import Any, Self

from benchmarks.measuring import ROUNDS
from benchmarks.training.workloads import Workload

ROOT = Path(__file__).parents[2]
PEERS_BIN = ROOT / ".tools" / "peers" / "bin"
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


class LibraryProcess:
    """Iterates over the results of `function`: ours, or those of the peer that `package` names."""

    def __init__(
        self, function: str, workload: Workload, cache: str, checkout: str | None = None, **options: Any
    ) -> None:
        """`checkout` is a folder with release 0.2.0, whose own benchmark then does the work."""
        package, runner = options.get("package"), f"{__package__}.contender" if checkout else __name__
        module = {None: "ours", "rejax": "rejax_peer"}.get(package, "peers")
        # A host with no network has the peer beside rldeck.
        python = str(PEERS_BIN / "python") if package and PEERS_BIN.exists() else sys.executable
        self._process = subprocess.Popen(
            [python, "-m", runner, json.dumps([module, function, workload, options])],
            cwd=checkout or ROOT,
            env=os.environ | ONE_THREAD | {"RLDECK_CACHE": cache, "PYTHONWARNINGS": "ignore"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            bufsize=1,
        )

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> float:
        assert self._process.stdin
        assert self._process.stdout
        self._process.stdin.write("\n")
        if line := self._process.stdout.readline():
            return float(line)
        if code := self._process.wait():
            raise subprocess.CalledProcessError(code, self._process.args)
        raise StopIteration

    def close(self) -> None:
        self._process.communicate()


def throughputs(
    workload: Workload, libraries: dict[str, dict[str, Any]], cache: str, rounds: int = ROUNDS
) -> dict[str, float]:
    """Each library's median of steps per second. They take turns, so that a slow period affects all alike."""
    measured = defaultdict(list)
    with ExitStack() as stack:
        processes = {
            library: stack.enter_context(closing(LibraryProcess("rounds", workload, cache, **options)))
            for library, options in libraries.items()
        }
        # The first round starts the library and compiles, and is not timed.
        steps = {library: next(process) for library, process in processes.items()}
        for _ in range(rounds):
            for library, process in processes.items():
                before, started = steps[library], time.perf_counter()
                steps[library] = next(process)
                measured[library].append((steps[library] - before) / (time.perf_counter() - started))
    return {library: median(values) for library, values in measured.items()}


def _serve(module: str, function: str, workload: list[Any], options: dict[str, Any]) -> None:
    cores = options.pop("cores", 1)
    if sys.platform == "linux":
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-cores:])
    results = getattr(import_module(f"{__package__}.{module}"), function)(Workload(*workload), **options)
    for _, result in zip(sys.stdin, results, strict=False):
        print(result, flush=True)


if __name__ == "__main__":
    _serve(*json.loads(sys.argv[1]))
