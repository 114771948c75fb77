"""Changes only Django's description of the models. Every table and column stays as it is."""

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("projects", "0001_initial"),
        ("sweeps", "0003_project_required"),
    ]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterField(
                    model_name="sweep",
                    name="experiment",
                    field=models.JSONField(help_text="Base spec, which each trial's values override."),
                ),
                migrations.AlterField(
                    model_name="sweep",
                    name="project",
                    field=models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="projects.project"
                    ),
                ),
                migrations.AlterField(
                    model_name="sweep",
                    name="reason",
                    field=models.TextField(blank=True, help_text="Reason for being paused or waiting."),
                ),
                migrations.AlterField(
                    model_name="sweep",
                    name="search_json",
                    field=models.JSONField(help_text="`SearchSpec`, with every default filled in."),
                ),
                migrations.AlterField(
                    model_name="sweep",
                    name="steps",
                    field=models.BigIntegerField(help_text="Total steps of a complete trial.", null=True),
                ),
                migrations.AlterField(
                    model_name="trial",
                    name="batch",
                    field=models.PositiveIntegerField(
                        default=0, help_text="Bracket: trials of one batch are pruned against one another."
                    ),
                ),
                migrations.AlterField(
                    model_name="trial",
                    name="history",
                    field=models.JSONField(
                        default=list, help_text="Steps at which it was scored, each with its score."
                    ),
                ),
                migrations.AlterField(
                    model_name="trial",
                    name="seed_scores",
                    field=models.JSONField(
                        default=list, help_text="Latest score of each seed. Null for a seed that failed."
                    ),
                ),
                migrations.AlterField(
                    model_name="trial",
                    name="start",
                    field=models.BigIntegerField(
                        default=0, help_text="Step at which it is forked from its parent."
                    ),
                ),
                migrations.AlterField(
                    model_name="trial",
                    name="target",
                    field=models.BigIntegerField(
                        help_text="Step that it runs to, or was last scored at.", null=True
                    ),
                ),
                migrations.AlterField(
                    model_name="trial",
                    name="until",
                    field=models.BigIntegerField(
                        help_text="Step at which a confirmation's schedule changes again.", null=True
                    ),
                ),
            ],
        ),
    ]
