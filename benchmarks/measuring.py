"""Clocks, a memory gauge and tables for the benchmarks."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from statistics import median

import psutil

ROUNDS = 5


def seconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def in_turn(*measures: Callable[[], float]) -> list[float]:
    """The median of each. They alternate, so that a slow spell of the machine falls on all alike."""
    rounds = [[measure() for measure in measures] for _ in range(ROUNDS)]
    return [median(own) for own in zip(*rounds, strict=True)]


@contextmanager
def memory_growth(processes: dict[str, psutil.Process]) -> Iterator[dict[str, float]]:
    """The most that each has held beyond what it holds now, in MB."""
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


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
