"""Changes only Django's description of the models. Every table and column stays as it is."""

import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import webapp.core.ids


class Migration(migrations.Migration):
    dependencies = [
        ("datasets", "0003_project_required"),
        ("projects", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.RemoveField(
                    model_name="part",
                    name="dataset",
                ),
                migrations.RemoveField(
                    model_name="part",
                    name="user",
                ),
                migrations.AlterField(
                    model_name="dataset",
                    name="env",
                    field=models.CharField(
                        blank=True, help_text="Environment that its first episodes name.", max_length=200
                    ),
                ),
                migrations.AlterField(
                    model_name="dataset",
                    name="project",
                    field=models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="projects.project"
                    ),
                ),
                migrations.AlterField(
                    model_name="dataset",
                    name="spaces",
                    field=models.JSONField(help_text="`EnvSpaces`: the observation and action spaces."),
                ),
                migrations.AlterField(
                    model_name="episode",
                    name="evaluation",
                    field=models.BooleanField(help_text="Evaluation episode: played with no noise."),
                ),
                migrations.CreateModel(
                    name="DatasetPart",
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
                        ("key", models.CharField(max_length=200, unique=True)),
                        ("size", models.BigIntegerField()),
                        ("sha256", models.CharField(max_length=64)),
                        ("episode_count", models.PositiveIntegerField()),
                        ("steps", models.BigIntegerField()),
                        (
                            "episodes_so_far",
                            models.BigIntegerField(
                                help_text="Episodes in the dataset up to and including this part."
                            ),
                        ),
                        (
                            "made_by",
                            models.CharField(
                                blank=True, help_text="Behaviour policy, in words.", max_length=500
                            ),
                        ),
                        (
                            "actor",
                            models.CharField(
                                blank=True, help_text="Name of the actor's token.", max_length=200
                            ),
                        ),
                        ("created", models.DateTimeField(auto_now_add=True)),
                        (
                            "dataset",
                            models.ForeignKey(
                                db_index=False,
                                on_delete=django.db.models.deletion.CASCADE,
                                related_name="parts",
                                to="datasets.dataset",
                            ),
                        ),
                        (
                            "user",
                            models.ForeignKey(
                                on_delete=django.db.models.deletion.PROTECT,
                                related_name="+",
                                to=settings.AUTH_USER_MODEL,
                            ),
                        ),
                    ],
                    options={
                        "db_table": "datasets_part",
                        "ordering": ["episodes_so_far"],
                    },
                ),
                migrations.AlterField(
                    model_name="episode",
                    name="part",
                    field=models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="episodes",
                        to="datasets.datasetpart",
                    ),
                ),
                migrations.AddConstraint(
                    model_name="datasetpart",
                    constraint=models.UniqueConstraint(
                        fields=("dataset", "sha256"), name="one_part_per_file"
                    ),
                ),
                migrations.DeleteModel(
                    name="Part",
                ),
            ],
        ),
    ]
