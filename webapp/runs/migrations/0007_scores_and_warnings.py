from typing import Any

from django.db import migrations, models


def score_by_return(apps: Any, schema_editor: Any) -> None:
    apps.get_model("runs", "Snapshot").objects.update(score=models.F("eval_return"))


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0006_state_only"),
    ]

    operations = [
        migrations.AddField(
            model_name="experiment",
            name="warnings",
            field=models.JSONField(default=list, help_text="What its launch warned of."),
        ),
        migrations.AddField(
            model_name="playback",
            name="env_args",
            field=models.JSONField(default=dict, help_text="Arguments that are laid over the evaluation's."),
        ),
        migrations.AddField(
            model_name="playback",
            name="metrics",
            field=models.JSONField(
                default=dict, help_text="Means beside the return, such as the success rate."
            ),
        ),
        migrations.AddField(
            model_name="snapshot",
            name="score",
            field=models.FloatField(
                help_text="Value of the spec's `evaluation.score`, which picks the best.", null=True
            ),
        ),
        migrations.RunPython(score_by_return, migrations.RunPython.noop),
    ]
