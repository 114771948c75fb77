from django.db import migrations, models

import webapp.core.release


class Migration(migrations.Migration):
    dependencies = [
        ("fleet", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="worker",
            name="release",
            field=models.CharField(db_default="", default=webapp.core.release.name, max_length=100),
        ),
    ]
