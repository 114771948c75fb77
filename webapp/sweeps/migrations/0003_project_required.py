import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("people", "0002_keep_what_all_could_do"),
        ("runs", "0005_project_required"),
        ("sweeps", "0002_project"),
    ]

    operations = [
        migrations.AlterField(
            model_name="sweep",
            name="project",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="+", to="runs.project"
            ),
        ),
    ]
