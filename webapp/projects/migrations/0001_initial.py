"""Changes only Django's description of the models. Every table and column stays as it is."""

import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import webapp.core.ids


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0005_project_required"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.CreateModel(
                    name="Project",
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
                        ("name", models.CharField(max_length=200, unique=True)),
                        (
                            "everyone",
                            models.PositiveSmallIntegerField(
                                choices=[(1, "viewer"), (2, "member"), (3, "admin")],
                                help_text="Default role of all who are not guests. Null for none.",
                                null=True,
                            ),
                        ),
                        ("created", models.DateTimeField(auto_now_add=True)),
                    ],
                    options={
                        "db_table": "runs_project",
                    },
                ),
                migrations.CreateModel(
                    name="Membership",
                    fields=[
                        (
                            "id",
                            models.BigAutoField(
                                auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                            ),
                        ),
                        (
                            "role",
                            models.PositiveSmallIntegerField(
                                choices=[(1, "viewer"), (2, "member"), (3, "admin")]
                            ),
                        ),
                        (
                            "user",
                            models.ForeignKey(
                                on_delete=django.db.models.deletion.CASCADE,
                                related_name="memberships",
                                to=settings.AUTH_USER_MODEL,
                            ),
                        ),
                        (
                            "project",
                            models.ForeignKey(
                                db_index=False,
                                on_delete=django.db.models.deletion.CASCADE,
                                related_name="memberships",
                                to="projects.project",
                            ),
                        ),
                    ],
                    options={
                        "db_table": "people_membership",
                        "constraints": [
                            models.UniqueConstraint(fields=("project", "user"), name="one_role_per_project")
                        ],
                    },
                ),
            ],
        ),
    ]
