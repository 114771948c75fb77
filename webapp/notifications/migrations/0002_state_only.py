"""Changes only Django's description of the models. Every table and column stays as it is."""

import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import webapp.core.ids


class Migration(migrations.Migration):
    dependencies = [
        ("notices", "0001_initial"),
        ("projects", "0001_initial"),
    ]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.RenameModel(
                    old_name="Allowance",
                    new_name="AllowedWebhookPrefix",
                ),
                migrations.AlterField(
                    model_name="webhook",
                    name="outcome",
                    field=models.TextField(blank=True, help_text="Outcome of the last delivery."),
                ),
                migrations.AlterField(
                    model_name="webhook",
                    name="project",
                    field=models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="webhooks",
                        to="projects.project",
                    ),
                ),
                migrations.AlterModelTable(
                    name="allowedwebhookprefix",
                    table="notices_allowance",
                ),
                migrations.CreateModel(
                    name="Notification",
                    fields=[
                        (
                            "id",
                            models.CharField(
                                default=webapp.core.ids.new_id,
                                max_length=12,
                                primary_key=True,
                                serialize=False,
                            ),
                        ),
                        ("email", models.CharField(blank=True, max_length=254)),
                        ("content", models.JSONField(help_text="`NotificationContent`.")),
                        ("tries", models.PositiveIntegerField(default=0)),
                        ("due", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                        (
                            "webhook",
                            models.ForeignKey(
                                null=True,
                                on_delete=django.db.models.deletion.CASCADE,
                                related_name="+",
                                to="notices.webhook",
                            ),
                        ),
                    ],
                    options={
                        "db_table": "notices_notice",
                    },
                ),
                migrations.DeleteModel(
                    name="Notice",
                ),
            ],
        ),
    ]
