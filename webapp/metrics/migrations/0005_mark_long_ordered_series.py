"""Reads each very long series once, so that its charts need not read it whole again."""

from typing import Any

import numpy as np
from django.db import migrations

from webapp.metrics.points import Points

LONG = 10**6


def mark(apps: Any, schema_editor: Any) -> None:
    series, chunks = (apps.get_model("metrics", name).objects for name in ("Series", "Chunk"))
    for pk in list(series.filter(count__gt=LONG).values_list("pk", flat=True)):
        last = 0
        for data in chunks.filter(series=pk).order_by("start").values_list("data", flat=True).iterator(32):
            if (np.diff(steps := Points.decode(data).steps, prepend=last) < 0).any():
                break
            last = int(steps[-1])
        else:
            series.filter(pk=pk).update(ordered_to=last)


class Migration(migrations.Migration):
    dependencies = [("metrics", "0004_ordered_steps_and_result_index")]

    operations = [migrations.RunPython(mark, migrations.RunPython.noop)]
