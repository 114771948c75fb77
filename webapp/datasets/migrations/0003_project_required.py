import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("people", "0002_keep_what_all_could_do"),
        ("datasets", "0002_project"),
        ("runs", "0005_project_required"),
    ]

    operations = [
        migrations.AlterField(
            model_name="dataset",
            name="project",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="+", to="runs.project"
            ),
        ),
    ]
