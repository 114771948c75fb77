"""Changes only Django's description of the models. Every table and column stays as it is."""

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("datasets", "0004_state_only"),
        ("projects", "0001_initial"),
        ("publishing", "0003_project_required"),
        ("runs", "0005_project_required"),
    ]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterField(
                    model_name="publication",
                    name="dataset",
                    field=models.ForeignKey(
                        help_text="That dataset. Null until the first version.",
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="publications",
                        to="datasets.dataset",
                    ),
                ),
                migrations.AlterField(
                    model_name="publication",
                    name="dataset_name",
                    field=models.CharField(
                        help_text="Dataset that its actors' episodes go to.", max_length=100
                    ),
                ),
                migrations.AlterField(
                    model_name="publication",
                    name="error",
                    field=models.TextField(blank=True, help_text="Error that stopped it following a run."),
                ),
                migrations.AlterField(
                    model_name="publication",
                    name="follows",
                    field=models.ForeignKey(
                        help_text="Run whose best snapshot is published.",
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="runs.run",
                    ),
                ),
                migrations.AlterField(
                    model_name="publication",
                    name="project",
                    field=models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="projects.project"
                    ),
                ),
                migrations.AlterField(
                    model_name="version",
                    name="source",
                    field=models.CharField(help_text="Source snapshot, in words.", max_length=300),
                ),
            ],
        ),
    ]
