"""Changes only Django's description of the models. Every table and column stays as it is."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("code", "0001_initial"),
    ]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterField(
                    model_name="probe",
                    name="questions",
                    field=models.TextField(db_column="questions"),
                ),
                migrations.RenameField(
                    model_name="probe",
                    old_name="questions",
                    new_name="requests",
                ),
                migrations.AlterField(
                    model_name="probe",
                    name="findings",
                    field=models.TextField(blank=True, db_column="findings"),
                ),
                migrations.RenameField(
                    model_name="probe",
                    old_name="findings",
                    new_name="results",
                ),
                migrations.AlterField(
                    model_name="code",
                    name="diff",
                    field=models.TextField(blank=True, help_text="Diff against that commit."),
                ),
                migrations.AlterField(
                    model_name="code",
                    name="sent",
                    field=models.DateTimeField(help_text="Time of the last upload."),
                ),
                migrations.AlterField(
                    model_name="code",
                    name="size",
                    field=models.BigIntegerField(help_text="Size in bytes, unpacked."),
                ),
                migrations.AlterField(
                    model_name="probe",
                    name="asked",
                    field=models.DateTimeField(help_text="Time at which a client last waited for it."),
                ),
                migrations.AlterField(
                    model_name="probe",
                    name="attempt",
                    field=models.PositiveIntegerField(
                        default=0, help_text="Attempt number: the fencing token of workers' writes."
                    ),
                ),
                migrations.AlterField(
                    model_name="probe",
                    name="claim",
                    field=models.CharField(
                        blank=True, help_text="Holder of the lease, once one has claimed it.", max_length=12
                    ),
                ),
                migrations.AlterField(
                    model_name="probe",
                    name="digest",
                    field=models.CharField(help_text="SHA-256 of the requests.", max_length=64, unique=True),
                ),
                migrations.AlterField(
                    model_name="probe",
                    name="reason",
                    field=models.TextField(blank=True, help_text="Reason for waiting."),
                ),
            ],
        ),
    ]
