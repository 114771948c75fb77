"""Timing, memory sampling and Markdown output for the benchmarks."""

import os
import platform
import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path
from statistics import median

import psutil

ROUNDS = 5


def seconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def interleaved_medians(*measures: Callable[[], float]) -> list[float]:
    """The median of each measurement. They are interleaved, so that a slow period affects all alike."""
    rounds = [[measure() for measure in measures] for _ in range(ROUNDS)]
    return [median(values) for values in zip(*rounds, strict=True)]


@contextmanager
def memory_growth(processes: dict[str, psutil.Process]) -> Iterator[dict[str, float]]:
    """Samples each process's peak resident memory above its current size, in MB."""
    before = {name: process.memory_info().rss for name, process in processes.items()}
    growth, done = dict.fromkeys(processes, 0.0), threading.Event()

    def sample() -> None:
        while not done.wait(0.02):
            for name, process in processes.items():
                with suppress(psutil.Error):
                    growth[name] = max(growth[name], (process.memory_info().rss - before[name]) / 1e6)

    threading.Thread(target=sample, daemon=True).start()
    try:
        yield growth
    finally:
        done.set()


def describe_machine() -> str:
    """One line to print above a table: the CPU, the memory and the versions that it was measured with."""
    cpuinfo = Path("/proc/cpuinfo")
    model = (
        re.search(r"^model name\s*: (.+)", cpuinfo.read_text(), re.MULTILINE) if cpuinfo.exists() else None
    )
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return (
        f"{model[1] if model else platform.machine()}, {cores} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GB, {platform.system()}, "
        f"Python {platform.python_version()}, torch {metadata.version('torch')}"
    )


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_misses(misses: Sequence[str]) -> None:
    """Lists, below a table, the results that fall short of their target."""
    if misses:
        print("\nShort of the target:\n", *(f"- {miss}" for miss in misses), sep="\n", flush=True)
