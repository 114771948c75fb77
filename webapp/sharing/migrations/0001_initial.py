"""Changes only Django's description of the models. Every table and column stays as it is."""

import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0006_state_only"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.CreateModel(
                    name="Share",
                    fields=[
                        (
                            "id",
                            models.BigAutoField(
                                auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                            ),
                        ),
                        ("digest", models.CharField(max_length=64, unique=True)),
                        ("title", models.CharField(max_length=200)),
                        (
                            "view",
                            models.TextField(
                                blank=True, help_text="Query string that says how they are drawn and scored."
                            ),
                        ),
                        ("expires", models.DateTimeField(null=True)),
                        ("created", models.DateTimeField(auto_now_add=True)),
                        (
                            "owner",
                            models.ForeignKey(
                                on_delete=django.db.models.deletion.CASCADE,
                                related_name="shares",
                                to=settings.AUTH_USER_MODEL,
                            ),
                        ),
                        ("runs", models.ManyToManyField(related_name="+", to="runs.run")),
                    ],
                    options={
                        "db_table": "people_share",
                        "ordering": ["-id"],
                    },
                ),
            ],
        ),
    ]
