"""The work that a launch asks for, and how long that took in earlier runs."""

import statistics
from typing import Any, NamedTuple

from webapp.accounts.models import User
from webapp.jobs.models import State
from webapp.projects import access
from webapp.runs import configs
from webapp.runs.models import ConfigValue, Run

RUNS_LOOKED_AT = 20
# A shorter run is mostly its start.
SHORTEST_SECONDS = 5
_ALIKE = ("algorithm", "env", "command")


class Workload(NamedTuple):
    runs: int
    steps: int
    """Of all the runs together."""
    seconds_each: float | None = None
    """For a run that takes its whole budget."""
    seconds: float | None = None
    """Of all the runs, one after another."""
    measured_runs: int = 0

    @classmethod
    def of(cls, user: User, spec: dict[str, Any], runs: int, steps: int) -> "Workload":
        if not (speeds := _speeds(user, spec)):
            return cls(runs, steps)
        speed = statistics.median(speeds)
        return cls(runs, steps, spec["steps"] / speed, steps / speed, len(speeds))


def _speeds(user: User, spec: dict[str, Any]) -> list[float]:
    """Steps a second of the latest runs like it. Only a first attempt's clock covers all its steps."""
    alike = Run.objects.filter(
        access.within(user, "experiment__project"),
        state=State.SUCCEEDED,
        attempt=1,
        origin=None,
        source="",
        step__gt=0,
        running_seconds__gte=SHORTEST_SECONDS,
    )
    for key in spec.keys() & _ALIKE:
        same = ConfigValue.objects.filter(key=key, text=configs.as_text(spec[key]))
        alike = alike.filter(config_hash__in=same.values("config_hash"))
    latest = alike.order_by("-created").values_list("step", "running_seconds")[:RUNS_LOOKED_AT]
    return [step / seconds for step, seconds in latest]
