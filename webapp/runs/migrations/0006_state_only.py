"""Changes only Django's description of the models. Every table and column stays as it is."""

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0004_state_only"),
        ("datasets", "0004_state_only"),
        ("fleet", "0002_release"),
        ("notices", "0002_state_only"),
        ("people", "0003_state_only"),
        ("projects", "0001_initial"),
        ("publishing", "0004_state_only"),
        ("runs", "0005_project_required"),
        ("sweeps", "0004_state_only"),
    ]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.DeleteModel(
                    name="Disposal",
                ),
                migrations.DeleteModel(
                    name="Hold",
                ),
                migrations.AlterField(
                    model_name="experiment",
                    name="project",
                    field=models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="experiments",
                        to="projects.project",
                    ),
                ),
                migrations.AlterField(
                    model_name="snapshot",
                    name="project",
                    field=models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="projects.project"
                    ),
                ),
                migrations.AlterField(
                    model_name="run",
                    name="worker",
                    field=models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="%(class)ss",
                        to="fleet.worker",
                    ),
                ),
                migrations.DeleteModel(
                    name="Project",
                ),
            ],
        ),
    ]
