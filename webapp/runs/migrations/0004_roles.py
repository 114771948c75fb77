import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0003_recordings"),
    ]

    operations = [
        migrations.CreateModel(
            name="Hold",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "until",
                    models.DateTimeField(
                        help_text="So that a backup that is killed does not hold them for good."
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="event",
            name="untold",
            field=models.BooleanField(
                db_default=False,
                default=False,
                help_text="An end for which no notices have been written yet.",
            ),
        ),
        migrations.AddField(
            model_name="project",
            name="everyone",
            field=models.PositiveSmallIntegerField(
                choices=[(1, "viewer"), (2, "member"), (3, "admin")],
                help_text="The role of all who are not guests. Null for none.",
                null=True,
            ),
        ),
        migrations.AddField(
            model_name="snapshot",
            name="project",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="runs.project"
            ),
        ),
        migrations.AddIndex(
            model_name="event",
            index=models.Index(condition=models.Q(("untold", True)), fields=["run"], name="untold_events"),
        ),
    ]
