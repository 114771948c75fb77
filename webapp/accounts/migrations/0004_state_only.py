"""Changes only Django's description of the models. Every table and column stays as it is."""

import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0003_roles"),
        ("projects", "0001_initial"),
    ]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.RenameModel(
                    old_name="Failures",
                    new_name="SignInFailures",
                ),
                migrations.RemoveField(
                    model_name="user",
                    name="wants_notices",
                ),
                migrations.AddField(
                    model_name="user",
                    name="wants_notifications",
                    field=models.BooleanField(
                        db_column="wants_notices",
                        db_default=True,
                        default=True,
                        help_text="E-mail notifications, sent to `email`.",
                    ),
                ),
                migrations.AlterField(
                    model_name="token",
                    name="project",
                    field=models.ForeignKey(
                        help_text="Project scope. Null for all of the user's.",
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="projects.project",
                    ),
                ),
                migrations.AlterField(
                    model_name="token",
                    name="role",
                    field=models.PositiveSmallIntegerField(
                        choices=[(1, "viewer"), (2, "member"), (3, "admin")],
                        db_default=3,
                        default=3,
                        help_text="Highest role that the token acts in.",
                    ),
                ),
                migrations.AlterField(
                    model_name="token",
                    name="used",
                    field=models.DateTimeField(help_text="Last use, to within an hour.", null=True),
                ),
                migrations.AlterField(
                    model_name="user",
                    name="is_guest",
                    field=models.BooleanField(
                        db_default=False,
                        default=False,
                        help_text="Guest: has only the roles given by name, and makes no project.",
                    ),
                ),
                migrations.AlterModelTable(
                    name="signinfailures",
                    table="accounts_failures",
                ),
                migrations.CreateModel(
                    name="IdempotencyRecord",
                    fields=[
                        (
                            "id",
                            models.BigAutoField(
                                auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                            ),
                        ),
                        ("key", models.CharField(max_length=200)),
                        ("digest", models.CharField(max_length=64)),
                        (
                            "made",
                            models.CharField(
                                blank=True,
                                help_text="Id of what the request created, if anything.",
                                max_length=64,
                            ),
                        ),
                        ("created", models.DateTimeField(auto_now_add=True, db_index=True)),
                        (
                            "user",
                            models.ForeignKey(
                                db_index=False,
                                on_delete=django.db.models.deletion.CASCADE,
                                related_name="+",
                                to=settings.AUTH_USER_MODEL,
                            ),
                        ),
                    ],
                    options={
                        "db_table": "accounts_receipt",
                    },
                ),
                migrations.DeleteModel(
                    name="Receipt",
                ),
                migrations.AddConstraint(
                    model_name="idempotencyrecord",
                    constraint=models.UniqueConstraint(fields=("user", "key"), name="one_receipt_per_key"),
                ),
            ],
        ),
    ]
