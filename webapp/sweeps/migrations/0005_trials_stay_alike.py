"""A sweep of release 0.2.0 goes on making trials as it did, so that they can be ranked together."""

from typing import Any

import gymnasium
from django.db import migrations


def _is_plain(env: Any) -> bool:
    """Of Gymnasium's own, none has wrappers that change rewards, and only Taxi has action masks."""
    entry_point = str(getattr(gymnasium.registry.get(str(env)), "entry_point", ""))
    return entry_point.startswith("gymnasium.") and "taxi" not in entry_point


def pin_older_defaults(apps: Any, schema_editor: Any) -> None:
    for sweep in apps.get_model("sweeps", "Sweep").objects.all():
        spec, varied = sweep.experiment, {axis["key"]: axis["choices"] for axis in sweep.axes_json}
        is_plain = "wrappers" not in spec | varied and all(
            map(_is_plain, varied.get("env", [spec.get("env")]))
        )
        if not (is_plain or "command" in spec):
            sweep.experiment = spec | {"action_masks": False, "returns": "wrapped"}
            sweep.save(update_fields=["experiment"])


class Migration(migrations.Migration):
    dependencies = [("sweeps", "0004_state_only")]
    operations = [migrations.RunPython(pin_older_defaults, migrations.RunPython.noop)]
