"""Changes only Django's description of the models. Every table and column stays as it is."""

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("people", "0002_keep_what_all_could_do"),
        ("projects", "0001_initial"),
    ]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.RemoveField(
                    model_name="membership",
                    name="project",
                ),
                migrations.RemoveField(
                    model_name="membership",
                    name="user",
                ),
                migrations.RemoveField(
                    model_name="share",
                    name="owner",
                ),
                migrations.RemoveField(
                    model_name="share",
                    name="runs",
                ),
                migrations.AlterField(
                    model_name="invitation",
                    name="note",
                    field=models.CharField(
                        blank=True, help_text="Invitee, in the inviter's words.", max_length=200
                    ),
                ),
                migrations.AlterField(
                    model_name="invitation",
                    name="project",
                    field=models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="invitations",
                        to="projects.project",
                    ),
                ),
                migrations.DeleteModel(
                    name="Entry",
                ),
                migrations.DeleteModel(
                    name="Membership",
                ),
                migrations.DeleteModel(
                    name="Share",
                ),
            ],
        ),
    ]
