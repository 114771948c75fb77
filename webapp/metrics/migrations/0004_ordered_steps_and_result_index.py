from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("metrics", "0003_state_only"),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name="series",
            name="series_by_name",
        ),
        migrations.AddField(
            model_name="series",
            name="ordered_to",
            field=models.BigIntegerField(
                help_text="Last step, if it is known that no step is below an earlier one.", null=True
            ),
        ),
        migrations.AddIndex(
            model_name="series",
            index=models.Index(fields=["name", "last_value", "id"], name="series_by_result"),
        ),
    ]
