"""Changes only Django's description of the models. Every table and column stays as it is."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("metrics", "0002_fine_outlines_and_indexes"),
    ]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.RemoveField(
                    model_name="series",
                    name="loose",
                ),
                migrations.AddField(
                    model_name="series",
                    name="unmerged_chunks",
                    field=models.PositiveIntegerField(
                        db_column="loose", default=0, help_text="Small chunks at the end that await merging."
                    ),
                ),
                migrations.AlterField(
                    model_name="chunk",
                    name="fine_outline",
                    field=models.BinaryField(help_text="Min/max downsampling with more points.", null=True),
                ),
                migrations.AlterField(
                    model_name="chunk",
                    name="outline",
                    field=models.BinaryField(help_text="Min/max downsampling of a full chunk.", null=True),
                ),
                migrations.AlterField(
                    model_name="series",
                    name="last_value",
                    field=models.FloatField(help_text="Last value. Null where it is not finite.", null=True),
                ),
                migrations.AlterField(
                    model_name="series",
                    name="sketch",
                    field=models.BinaryField(help_text="`Sketch`, for the metrics that have one.", null=True),
                ),
            ],
        ),
    ]
