"""Which of a run's snapshots `snapshots.keep` keeps, on a server and in a folder alike."""

from collections.abc import Sequence
from typing import Protocol, TypeVar

from rlcore.snapshots.thinning import KEPT_FOR_RESUMING
from rlcore.spec.experiment import Snapshots


class Ranked(Protocol):
    @property
    def step(self) -> int: ...

    @property
    def number(self) -> int:
        """Its position among all that the run has saved, from 1."""

    @property
    def score(self) -> float | None: ...


Saved = TypeVar("Saved", bound=Ranked)


def best(snapshots: Sequence[Saved]) -> Saved | None:
    """The snapshot with the highest evaluation score. Of equals, the later."""
    scored = [snapshot for snapshot in snapshots if snapshot.score is not None]
    return max(scored, key=lambda snapshot: (snapshot.score, snapshot.step), default=None)


def unkept(snapshots: Sequence[Saved], policy: Snapshots, succeeded: bool) -> list[Saved]:
    """Those that may go, of snapshots that are given oldest first."""
    if policy.keep == "all":
        return []
    newest = KEPT_FOR_RESUMING if not succeeded else 0 if policy.keep == "none" else 1
    kept = [*snapshots[::-1][:newest], best(snapshots) if policy.keep_best else None]
    return [
        snapshot
        for snapshot in snapshots
        if snapshot not in kept and not (isinstance(policy.keep, int) and snapshot.number % policy.keep == 0)
    ]
