"""Measures a trainer's speed, and its use of CPU and memory."""

import contextlib
import time
from collections import deque
from pathlib import Path

import psutil

SPEED_WINDOW_SECONDS = 20
SAMPLE_SECONDS = 5
# The container's own count first, then the machine's.
OOM_COUNTERS = (Path("/sys/fs/cgroup/memory.events"), Path("/proc/vmstat"))


class UsageSampler:
    def __init__(self) -> None:
        self._steps: deque[tuple[float, int]] = deque()
        self._process: psutil.Process | None = None
        self._sampled_at = time.monotonic()
        self._oom_kills = _oom_kills()

    def steps_per_second(self, step: int) -> float:
        now = time.monotonic()
        if not self._steps or step != self._steps[-1][1]:
            self._steps.append((now, step))
        while len(self._steps) > 2 and now - self._steps[1][0] > SPEED_WINDOW_SECONDS:
            self._steps.popleft()
        (then, step_then), (latest, _) = self._steps[0], self._steps[-1]
        return (step - step_then) / (latest - then) if latest > then else 0

    def sample(self, pid: int) -> dict[str, float]:
        """The process's `system/*` metrics, or none if the last sample is recent."""
        with contextlib.suppress(psutil.Error):
            if self._process is None:
                self._process = psutil.Process(pid)
                self._process.cpu_percent()
            if time.monotonic() - self._sampled_at >= SAMPLE_SECONDS:
                self._sampled_at, self._oom_kills = time.monotonic(), _oom_kills()
                # It has none once it has exited.
                if memory := self._process.memory_info().rss / 2**20:
                    return {
                        "system/cpu_percent": self._process.cpu_percent(),
                        "system/memory_mb": round(memory),
                    }
        return {}

    def ran_out_of_memory(self) -> bool:
        """Whether the kernel has killed for memory in the last few seconds."""
        return _oom_kills() > self._oom_kills


def _oom_kills() -> int:
    for counter in OOM_COUNTERS:
        with contextlib.suppress(OSError, KeyError):
            return int(dict(line.split() for line in counter.read_text().splitlines())["oom_kill"])
    return 0
