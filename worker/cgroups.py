"""Reads the CPU and memory limits that Linux's cgroups, v1 or v2, put on this process."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

PROC = Path("/proc/self")


def cpu_limit() -> float | None:
    """The tightest CPU quota, in CPUs. A cpuset needs no reading, as it shows in the process's affinity."""
    quotas = []
    for folder in _folders("cpu"):
        # With no quota, v2 says "max" and v1 says -1.
        match _numbers(folder, "cpu.max") or _numbers(folder, "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period] if quota > 0:
                quotas.append(quota / period)
    return min(quotas, default=None)


def memory_limit() -> int | None:
    """The tightest limit, in bytes. Above memory.high a process is not killed, but it crawls."""
    limits = (
        limit
        for folder in _folders("memory")
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes")
        for limit in _numbers(folder, name)
    )
    return min(limits, default=None)


def _numbers(folder: Path, *names: str) -> list[int]:
    with contextlib.suppress(OSError, ValueError):
        return [int(word) for name in names for word in (folder / name).read_text().split()]
    return []


def _folders(controller: str) -> Iterator[Path]:
    """This process's cgroup and its ancestors. Slurm and systemd put their limits some levels up."""
    for line in _lines("cgroup"):
        _, controllers, path = line.split(":", 2)
        # The line of v2 names no controller.
        if controllers and controller not in controllers.split(","):
            continue
        for root, mount_point in _mounts(controller if controllers else None):
            if PurePosixPath(path).is_relative_to(root):
                own = PurePosixPath(path).relative_to(root)
                yield from (mount_point / level for level in (own, *own.parents))


def _mounts(v1_controller: str | None) -> Iterator[tuple[str, Path]]:
    """Which cgroup is mounted where. A container may see only its own, and not the hierarchy's root."""
    for line in _lines("mountinfo"):
        mount, _, filesystem = line.partition(" - ")
        kind, *_, options = filesystem.split(" ")
        if (kind == "cgroup" and v1_controller in options.split(",")) if v1_controller else kind == "cgroup2":
            root, mount_point = map(_unescape, mount.split(" ")[3:5])
            yield root, Path(mount_point)


def _unescape(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), path)


def _lines(name: str) -> list[str]:
    try:
        return (PROC / name).read_text(errors="surrogateescape").splitlines()
    except OSError:
        return []
