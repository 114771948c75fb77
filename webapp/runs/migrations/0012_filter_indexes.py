import django.db.models.functions.text
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("code", "0003_http_workers"),
        ("datasets", "0005_withdrawals_and_digests"),
        ("projects", "0002_former_names_and_archive"),
        ("runs", "0011_bulk_actions_and_indexes"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AlterField(
            model_name="run",
            name="config_hash",
            field=models.CharField(
                db_column="setup",
                db_index=True,
                default="",
                help_text="Key of its `ConfigValue` rows.",
                max_length=32,
            ),
        ),
        migrations.AddIndex(
            model_name="experiment",
            index=models.Index(django.db.models.functions.text.Upper("name"), name="experiment_by_name"),
        ),
    ]
