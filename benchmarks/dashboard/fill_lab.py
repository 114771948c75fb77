"""Fills an install with so many finished runs, as a lab's after five years.

A thousand are launched and given metrics. The rest are copies of their rows, which the database makes.
"""

import sys
from datetime import timedelta
from typing import Any

import numpy as np
from django.db import connection, transaction
from django.db.models import Max, Model
from django.utils import timezone

from webapp.core import boot

ORIGINALS = 1000
SEEDS = 10
PROJECTS = 20
# Of evaluations, as on CartPole, where many runs tie for the best. Training returns have no ties.
TOP_SCORE = 500
AGE = timedelta(days=5 * 365)


def _launch_originals() -> None:
    from webapp.accounts.models import User
    from webapp.jobs.models import State
    from webapp.metrics import series
    from webapp.metrics.models import Series
    from webapp.metrics.points import Points
    from webapp.runs import launch
    from webapp.runs.models import Run

    rng, steps, user = np.random.default_rng(0), np.arange(1, 11) * 10_000, User.objects.get()
    for index in range(ORIGINALS // SEEDS):
        spec = {"algorithm": "ppo", "env": "CartPole-v1", "steps": 100_000, "seeds": list(range(SEEDS))}
        spec |= {"project": f"project {index % PROJECTS}", "params": {"learning_rate": (index + 1) / 10**5}}
        level = rng.uniform(20, TOP_SCORE)
        for run in launch.submit(user, spec).runs.all():
            points = Points.of(steps, rng.normal(level, 50) * steps / steps[-1], steps)
            series.append(run.id, dict.fromkeys(("eval/return", "episode/return", "episode/length"), points))
    Series.objects.filter(name="eval/return", last_value__gt=TOP_SCORE).update(last_value=TOP_SCORE)
    Run.objects.update(state=State.SUCCEEDED, step=steps[-1])


def _copy(model: type[Model], changed: dict[str, str], values: dict[str, Any]) -> None:
    table = model._meta.db_table
    columns = [str(field.column) for field in model._meta.fields if field.column != "id" or "id" in changed]
    quoted = list(map(connection.ops.quote_name, columns))
    taken = [changed.get(column, name) for column, name in zip(columns, quoted, strict=True)]
    with connection.cursor() as cursor:
        cursor.execute(f"CREATE TEMPORARY TABLE IF NOT EXISTS first_{table} AS SELECT * FROM {table}")
        cursor.execute(
            f"INSERT INTO {table} ({', '.join(quoted)}) SELECT {', '.join(taken)} FROM first_{table}", values
        )


def main(count: int) -> None:
    boot.setup()
    from webapp.metrics.models import Chunk, Series
    from webapp.runs.models import ConfigValue, Experiment, Run

    with transaction.atomic():
        _launch_originals()
    rng, copies = np.random.default_rng(1), count // ORIGINALS
    last_series = Series.objects.aggregate(last=Max("id"))["last"]
    new_id, new_hash = "substr({}, 1, 8) || %(suffix)s".format, "substr(setup, 1, 28) || %(suffix)s"
    scaled = "last_value * %(scale)s"
    score = f"CASE WHEN name = 'eval/return' AND {scaled} > {TOP_SCORE} THEN {TOP_SCORE} ELSE {scaled} END"
    changes: dict[type[Model], dict[str, str]] = {
        Experiment: {"id": new_id("id"), "created": "%(created)s"},
        ConfigValue: {"setup": new_hash},
        Run: {
            "id": new_id("id"),
            "experiment_id": new_id("experiment_id"),
            "setup": new_hash,
            "created": "%(created)s",
        },
        Series: {"id": "id + %(shift)s", "run_id": new_id("run_id"), "last_value": score},
        Chunk: {"series_id": "series_id + %(shift)s"},
    }
    for number in range(1, copies):
        created = connection.ops.adapt_datetimefield_value(timezone.now() - AGE * (1 - number / copies))
        values = {"suffix": f"_{number:03}", "created": created, "shift": -number * last_series}
        with transaction.atomic():
            for model, changed in changes.items():
                _copy(model, changed, values | {"scale": rng.uniform(0.5, 1.1)})


if __name__ == "__main__":
    main(int(sys.argv[1]))
