import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("publishing", "0001_initial"),
        ("runs", "0004_roles"),
    ]

    operations = [
        migrations.AddField(
            model_name="publication",
            name="project",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="runs.project"
            ),
        ),
    ]
