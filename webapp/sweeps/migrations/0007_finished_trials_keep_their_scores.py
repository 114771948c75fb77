"""In release 0.2.0, a complete trial whose extension failed became `failed`. It gets its score back."""

from typing import Any

from django.db import migrations


def restore_scores(apps: Any, schema_editor: Any) -> None:
    failed = apps.get_model("sweeps", "Trial").objects.filter(state="failed", confirms=None)
    for trial in failed.select_related("sweep"):
        first_budget, step = trial.sweep.experiment.get("steps"), trial.history[-1][0] if trial.history else 0
        if first_budget and step >= first_budget:
            trial.state, trial.target = "complete", step
            trial.error = f"It keeps its score at step {step:,}, as its extension failed. {trial.error}"
            # The failure has overwritten them.
            trial.seed_scores = [] if None in trial.seed_scores else trial.seed_scores
            trial.save()


class Migration(migrations.Migration):
    dependencies = [("sweeps", "0006_dismissed_confirmations")]
    operations = [migrations.RunPython(restore_scores, migrations.RunPython.noop)]
