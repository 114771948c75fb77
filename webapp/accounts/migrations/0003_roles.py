import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0002_receipt"),
        ("runs", "0004_roles"),
    ]

    operations = [
        migrations.CreateModel(
            name="Failures",
            fields=[
                ("name_digest", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("count", models.PositiveIntegerField(default=0)),
                ("not_before", models.DateTimeField(db_index=True)),
            ],
        ),
        migrations.AddField(
            model_name="token",
            name="expires",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="token",
            name="project",
            field=models.ForeignKey(
                help_text="The only one that it opens.",
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="runs.project",
            ),
        ),
        migrations.AddField(
            model_name="token",
            name="role",
            field=models.PositiveSmallIntegerField(
                choices=[(1, "viewer"), (2, "member"), (3, "admin")],
                db_default=3,
                default=3,
                help_text="The most that it acts as.",
            ),
        ),
        migrations.AddField(
            model_name="token",
            name="used",
            field=models.DateTimeField(help_text="Last, to within an hour.", null=True),
        ),
        migrations.AddField(
            model_name="user",
            name="is_guest",
            field=models.BooleanField(
                db_default=False,
                default=False,
                help_text="Has only the roles given by name, and makes no project.",
            ),
        ),
        migrations.AddField(
            model_name="user",
            name="may_drain",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="user",
            name="wants_notices",
            field=models.BooleanField(
                db_default=True, default=True, help_text="At `email`, if there is one."
            ),
        ),
    ]
