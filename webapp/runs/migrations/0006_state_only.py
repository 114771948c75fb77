"""Changes only Django's description of the models. Every table and column stays as it is."""

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0004_state_only"),
        ("datasets", "0004_state_only"),
        ("fleet", "0003_state_only"),
        ("notices", "0002_state_only"),
        ("people", "0003_state_only"),
        ("projects", "0001_initial"),
        ("publishing", "0004_state_only"),
        ("runs", "0005_project_required"),
        ("sweeps", "0004_state_only"),
    ]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.CreateModel(
                    name="ConfigValue",
                    fields=[
                        (
                            "id",
                            models.BigAutoField(
                                auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                            ),
                        ),
                        ("config_hash", models.CharField(db_column="setup", max_length=32)),
                        ("key", models.CharField(db_index=True, max_length=200)),
                        ("number", models.FloatField(null=True)),
                        ("text", models.TextField()),
                    ],
                    options={
                        "db_table": "runs_setting",
                    },
                ),
                migrations.RenameModel(
                    old_name="LogPiece",
                    new_name="LogChunk",
                ),
                migrations.DeleteModel(
                    name="Disposal",
                ),
                migrations.DeleteModel(
                    name="Hold",
                ),
                migrations.AlterField(
                    model_name="experiment",
                    name="project",
                    field=models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="experiments",
                        to="projects.project",
                    ),
                ),
                migrations.AlterField(
                    model_name="snapshot",
                    name="project",
                    field=models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="projects.project"
                    ),
                ),
                migrations.DeleteModel(
                    name="Setting",
                ),
                migrations.RemoveIndex(
                    model_name="event",
                    name="untold_events",
                ),
                migrations.AlterField(
                    model_name="playback",
                    name="filmed",
                    field=models.BooleanField(db_column="filmed"),
                ),
                migrations.RenameField(
                    model_name="playback",
                    old_name="filmed",
                    new_name="records_video",
                ),
                migrations.AlterField(
                    model_name="run",
                    name="wish",
                    field=models.CharField(
                        blank=True,
                        choices=[("pause", "Pause"), ("cancel", "Cancel"), ("requeue", "Requeue")],
                        db_column="wish",
                        max_length=16,
                    ),
                ),
                migrations.RenameField(
                    model_name="run",
                    old_name="wish",
                    new_name="requested_action",
                ),
                migrations.RemoveField(
                    model_name="event",
                    name="untold",
                ),
                migrations.RemoveField(
                    model_name="run",
                    name="clocked",
                ),
                migrations.RemoveField(
                    model_name="run",
                    name="pace",
                ),
                migrations.RemoveField(
                    model_name="run",
                    name="setup",
                ),
                migrations.AddField(
                    model_name="event",
                    name="needs_notification",
                    field=models.BooleanField(
                        db_column="untold",
                        db_default=False,
                        default=False,
                        help_text="End of a run for which no notification is queued yet.",
                    ),
                ),
                migrations.AddField(
                    model_name="run",
                    name="config_hash",
                    field=models.CharField(
                        db_column="setup",
                        default="",
                        help_text="Key of its `ConfigValue` rows.",
                        max_length=32,
                    ),
                ),
                migrations.AddField(
                    model_name="run",
                    name="running_seconds",
                    field=models.FloatField(
                        db_column="clocked", default=0, help_text="Running time since a user last queued it."
                    ),
                ),
                migrations.AddField(
                    model_name="run",
                    name="steps_per_second",
                    field=models.FloatField(db_column="pace", default=0, help_text="Recent training speed."),
                ),
                migrations.AlterField(
                    model_name="attempt",
                    name="claim",
                    field=models.CharField(
                        blank=True, help_text="Holder of the lease, once one has claimed it.", max_length=12
                    ),
                ),
                migrations.AlterField(
                    model_name="attempt",
                    name="cut",
                    field=models.JSONField(help_text="Length of each series when it began.", null=True),
                ),
                migrations.AlterField(
                    model_name="attempt",
                    name="writes",
                    field=models.PositiveIntegerField(
                        default=0, help_text="Sequence number of the next write."
                    ),
                ),
                migrations.AlterField(
                    model_name="event",
                    name="kind",
                    field=models.CharField(help_text="State that the run entered, or `note`.", max_length=16),
                ),
                migrations.AlterField(
                    model_name="experiment",
                    name="continuous_actions",
                    field=models.PositiveIntegerField(
                        default=0, help_text="Number of continuous action dimensions."
                    ),
                ),
                migrations.AlterField(
                    model_name="experiment",
                    name="needs",
                    field=models.JSONField(help_text="`Needs`: the resources that each of its runs takes."),
                ),
                migrations.AlterField(
                    model_name="experiment",
                    name="start",
                    field=models.ForeignKey(
                        help_text="Snapshot named by `start_from`.",
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="runs.snapshot",
                    ),
                ),
                migrations.AlterField(
                    model_name="playback",
                    name="attempt",
                    field=models.PositiveIntegerField(
                        default=0, help_text="Attempt number: the fencing token of workers' writes."
                    ),
                ),
                migrations.AlterField(
                    model_name="playback",
                    name="claim",
                    field=models.CharField(
                        blank=True, help_text="Holder of the lease, once one has claimed it.", max_length=12
                    ),
                ),
                migrations.AlterField(
                    model_name="playback",
                    name="dataset",
                    field=models.CharField(
                        blank=True, help_text="Dataset to record into, if any.", max_length=100
                    ),
                ),
                migrations.AlterField(
                    model_name="playback",
                    name="periodic",
                    field=models.BooleanField(
                        default=False, help_text="Periodic video, which the spec asked for."
                    ),
                ),
                migrations.AlterField(
                    model_name="playback",
                    name="reason",
                    field=models.TextField(blank=True, help_text="Reason for waiting."),
                ),
                migrations.AlterField(
                    model_name="run",
                    name="approximate",
                    field=models.JSONField(
                        default=list, help_text="Reasons why it may differ from an uninterrupted run."
                    ),
                ),
                migrations.AlterField(
                    model_name="run",
                    name="attempt",
                    field=models.PositiveIntegerField(
                        default=0, help_text="Attempt number: the fencing token of workers' writes."
                    ),
                ),
                migrations.AlterField(
                    model_name="run",
                    name="began",
                    field=models.FloatField(
                        help_text="Start time of an external run, in seconds since 1970.", null=True
                    ),
                ),
                migrations.AlterField(
                    model_name="run",
                    name="deleted",
                    field=models.DateTimeField(help_text="Time at which it went into the trash.", null=True),
                ),
                migrations.AlterField(
                    model_name="run",
                    name="faults",
                    field=models.PositiveIntegerField(
                        default=0, help_text="Faults in a row, with no new snapshot between."
                    ),
                ),
                migrations.AlterField(
                    model_name="run",
                    name="pause_at",
                    field=models.BigIntegerField(
                        help_text="Step at which its sweep pauses it to score it.", null=True
                    ),
                ),
                migrations.AlterField(
                    model_name="run",
                    name="reason",
                    field=models.TextField(
                        blank=True, help_text="Reason for waiting, or for being asked to stop."
                    ),
                ),
                migrations.AlterField(
                    model_name="run",
                    name="seed",
                    field=models.BigIntegerField(
                        help_text="Seed. Null where an external run gave none.", null=True
                    ),
                ),
                migrations.AlterField(
                    model_name="run",
                    name="source",
                    field=models.CharField(
                        blank=True,
                        db_index=True,
                        help_text="Digest by which an external run is recognised when it is sent again.",
                        max_length=64,
                    ),
                ),
                migrations.AlterField(
                    model_name="run",
                    name="steps",
                    field=models.BigIntegerField(
                        help_text="Total steps. Null where an external run gave none.", null=True
                    ),
                ),
                migrations.AlterField(
                    model_name="run",
                    name="worker",
                    field=models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="%(class)ss",
                        to="fleet.worker",
                    ),
                ),
                migrations.AlterField(
                    model_name="snapshot",
                    name="counts",
                    field=models.JSONField(
                        default=dict, help_text="Length of each series when it was saved."
                    ),
                ),
                migrations.AlterField(
                    model_name="snapshot",
                    name="number",
                    field=models.PositiveIntegerField(
                        default=0, help_text="Position among its run's snapshots, from 1."
                    ),
                ),
                migrations.AlterField(
                    model_name="snapshot",
                    name="run",
                    field=models.ForeignKey(
                        help_text="Run that saved it. Null for an upload, and for one that only its forks still need.",
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="snapshots",
                        to="runs.run",
                    ),
                ),
                migrations.AddIndex(
                    model_name="event",
                    index=models.Index(
                        condition=models.Q(("needs_notification", True)), fields=["run"], name="untold_events"
                    ),
                ),
                migrations.AlterModelTable(
                    name="logchunk",
                    table="runs_logpiece",
                ),
                migrations.AddConstraint(
                    model_name="configvalue",
                    constraint=models.UniqueConstraint(
                        fields=("config_hash", "key"), name="one_value_per_key"
                    ),
                ),
                migrations.DeleteModel(
                    name="Project",
                ),
            ],
        ),
    ]
