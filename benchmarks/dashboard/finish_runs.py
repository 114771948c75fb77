"""Marks every queued run as succeeded and gives it random metrics, without training it."""

import numpy as np
from django.db import transaction

from webapp.core import boot


def main() -> None:
    boot.setup()
    from webapp.jobs.models import State
    from webapp.metrics import series
    from webapp.metrics.points import Points
    from webapp.runs.models import Run

    rng, steps = np.random.default_rng(0), np.arange(1, 11) * 10_000
    names = ("eval/return", "episode/return", "episode/length", "train/entropy", "train/value_loss")
    with transaction.atomic():
        for run_id in Run.objects.values_list("pk", flat=True):
            series.append(run_id, {name: Points.of(steps, rng.uniform(0, 500, 10), steps) for name in names})
        Run.objects.update(state=State.SUCCEEDED, step=steps[-1])


if __name__ == "__main__":
    main()
