import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("fleet", "0004_http_workers"),
        ("runs", "0010_given_spec"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="BulkAction",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("action", models.CharField(max_length=16)),
                ("arguments", models.JSONField(default=dict)),
                (
                    "runs",
                    models.JSONField(
                        help_text="Each run's id and its position in the selection, in the order of work."
                    ),
                ),
                ("total", models.PositiveIntegerField()),
                ("tried", models.PositiveIntegerField(default=0)),
                ("done", models.PositiveIntegerField(default=0)),
                (
                    "reasons",
                    models.JSONField(default=dict, help_text="Number of runs that were left, by the reason."),
                ),
                ("created", models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("deleted__isnull", False)), fields=["deleted"], name="runs_in_trash"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["config_hash"], name="runs_by_config"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(condition=models.Q(("name__gt", "")), fields=["name"], name="named_runs"),
        ),
        migrations.AddField(
            model_name="bulkaction",
            name="user",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="bulk_actions",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
    ]
