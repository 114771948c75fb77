"""Changes only Django's description of the models. Every table and column stays as it is."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0005_project_required"),
    ]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.CreateModel(
                    name="DeletionHold",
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
                                help_text="Expiry, so that a backup that is killed does not keep the hold for good."
                            ),
                        ),
                    ],
                    options={
                        "db_table": "runs_hold",
                    },
                ),
                migrations.CreateModel(
                    name="PendingDeletion",
                    fields=[
                        (
                            "id",
                            models.BigAutoField(
                                auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                            ),
                        ),
                        ("path", models.CharField(max_length=200)),
                    ],
                    options={
                        "db_table": "runs_disposal",
                    },
                ),
            ],
        ),
    ]
