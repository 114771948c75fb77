import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import webapp.core.ids


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("projects", "0002_former_names_and_archive"),
        ("runs", "0011_bulk_actions_and_indexes"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Benchmark",
            fields=[
                (
                    "id",
                    models.CharField(
                        default=webapp.core.ids.new_id, max_length=12, primary_key=True, serialize=False
                    ),
                ),
                ("name", models.CharField(max_length=200)),
                ("seeds", models.JSONField(help_text="Seeds that every cell should have.")),
                ("scoring", models.JSONField(help_text="`Scoring`: how its runs are scored and normalised.")),
                ("created", models.DateTimeField(auto_now_add=True)),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="benchmarks",
                        to="projects.project",
                    ),
                ),
            ],
            options={
                "ordering": ["-created"],
            },
        ),
        migrations.CreateModel(
            name="Cell",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("variant", models.CharField(max_length=200)),
                ("env", models.TextField()),
                (
                    "spec",
                    models.JSONField(
                        help_text="With its preset filled in, so that later seeds get the same values."
                    ),
                ),
                (
                    "skipped",
                    models.TextField(
                        blank=True, help_text="Reason why the variant cannot run on the environment."
                    ),
                ),
                (
                    "benchmark",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="cells",
                        to="benchmarks.benchmark",
                    ),
                ),
                (
                    "experiment",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="cell",
                        to="runs.experiment",
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
    ]
