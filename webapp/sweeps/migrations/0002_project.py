import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0004_roles"),
        ("sweeps", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="sweep",
            name="project",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="runs.project"
            ),
        ),
    ]
