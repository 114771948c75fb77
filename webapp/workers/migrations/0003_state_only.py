"""Changes only Django's description of the models. Every table and column stays as it is."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("fleet", "0002_release"),
    ]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterField(
                    model_name="worker",
                    name="inventory",
                    field=models.JSONField(help_text="`Inventory`: the worker's hardware and packages."),
                ),
                migrations.AlterField(
                    model_name="worker",
                    name="usage",
                    field=models.JSONField(default=dict, help_text="`Usage`, as of the last heartbeat."),
                ),
            ],
        ),
    ]
