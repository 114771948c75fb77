"""The memory and storage that an experiment will take, for its launch."""

from typing import NamedTuple

from django.template.defaultfilters import filesizeformat

from rlcore.planning.validation import ValidationResult
from webapp.core.storage import store

# Storage that lasts longer than this is not worth a warning.
WARN_WITHIN_HOURS = 72


class Footprint(NamedTuple):
    runs: int
    memory_each: int
    disk: int
    disk_per_hour: int
    """For each hour that all the runs train."""
    thinned: bool

    @classmethod
    def of(cls, result: ValidationResult, runs: int | None = None) -> "Footprint | None":
        """By default for one run of each seed."""
        if not (result.needs and result.disk):
            return None
        runs, thinned = runs or len(result.spec["seeds"]), result.spec["snapshots"].get("replay") == "newest"
        return cls(
            runs, result.needs.memory, runs * result.disk.at_most, runs * result.disk.per_hour, thinned
        )

    @property
    def memory(self) -> int:
        return self.runs * self.memory_each


def storage_warnings(result: ValidationResult, runs: int | None = None) -> list[str]:
    """None for a bucket, which has no known limit."""
    needed, free = Footprint.of(result, runs), store().free_bytes()
    if not needed or free is None or needed.disk + WARN_WITHIN_HOURS * needed.disk_per_hour <= free:
        return []
    problem = f"take up to {filesizeformat(needed.disk)}"
    if needed.disk <= free:
        problem = f"may fill the storage after {(free - needed.disk) / needed.disk_per_hour:.0f} hours"
    hint = "Keep fewer with snapshots.keep, or smaller ones with snapshots.replay: newest."
    return [f"Its snapshots {problem}, and {filesizeformat(free)} is free. {hint}"]
