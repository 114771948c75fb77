"""Return and success on each task of a family, at each run's latest evaluation."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from webapp.metrics import names
from webapp.metrics.models import Series
from webapp.runs.models import Run

METRICS = ("return_before", "return", "success_before", "success")


def metrics_by_task(runs: Sequence[Run]) -> dict[str, Any] | None:
    """Each task's means over the runs, which are seeds of one experiment.

    None unless that is on a task family.
    """
    if not (kind := runs and not runs[0].external and runs[0].spec.get("evaluation", {}).get("tasks")):
        return None
    values: dict[int, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    logged = Series.objects.filter(run__in=runs, name__startswith=names.BY_TASK, count__gt=0)
    for name, value in logged.values_list("name", "last_value"):
        task, _, metric = name.removeprefix(names.BY_TASK).partition("/")
        values[int(task)][metric].append(math.nan if value is None else value)
    rows = [
        {"task": task} | {metric: _mean(seed_values) for metric, seed_values in values[task].items()}
        for task in sorted(values)
    ]
    return {
        "kind": kind.replace("_", "-"),
        "rows": rows,
        "has": {metric: any(metric in row for row in rows) for metric in METRICS},
        "seeds": len(values[0]["return"]) if rows else 0,
        "unfinished": sum(run.state != "succeeded" for run in runs),
    }


def _mean(values: list[float]) -> float | str:
    return "NaN" if math.isnan(mean := fmean(values)) else mean
