import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("people", "0002_keep_what_all_could_do"),
        ("runs", "0004_roles"),
    ]

    operations = [
        migrations.AlterField(
            model_name="snapshot",
            name="project",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="+", to="runs.project"
            ),
        ),
    ]
