"""Changes only Django's description of the models. Every table and column stays as it is."""

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("projects", "0001_initial"),
    ]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.CreateModel(
                    name="AuditEntry",
                    fields=[
                        (
                            "id",
                            models.BigAutoField(
                                auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                            ),
                        ),
                        ("time", models.DateTimeField(auto_now_add=True)),
                        ("who", models.CharField(max_length=400)),
                        ("action", models.CharField(max_length=200)),
                        ("subject", models.TextField(blank=True)),
                        ("refused", models.BooleanField(default=False)),
                        (
                            "project",
                            models.ForeignKey(
                                null=True,
                                on_delete=django.db.models.deletion.PROTECT,
                                related_name="+",
                                to="projects.project",
                            ),
                        ),
                    ],
                    options={
                        "db_table": "people_entry",
                        "ordering": ["-id"],
                    },
                ),
            ],
        ),
    ]
