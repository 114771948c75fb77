import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("sharing", "0001_initial"),
        ("workspace", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="share",
            name="saved_view",
            field=models.ForeignKey(
                help_text="Shown live, in place of `runs`.",
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="shares",
                to="workspace.savedview",
            ),
        ),
    ]
