from django.db import models


class Series(models.Model):
    """One metric of one run, with the summary that lists need."""

    run = models.ForeignKey("runs.Run", models.CASCADE, related_name="series")
    name = models.CharField(max_length=200)
    count = models.BigIntegerField(default=0)
    non_finite = models.BigIntegerField(default=0)
    last_value = models.FloatField(null=True, help_text="Last value. Null where it is not finite.")
    ordered_to = models.BigIntegerField(
        null=True, help_text="Last step, if it is known that no step is below an earlier one."
    )
    sketch = models.BinaryField(null=True, help_text="`Sketch`, for the metrics that have one.")
    unmerged_chunks = models.PositiveIntegerField(
        db_column="loose", default=0, help_text="Small chunks at the end that await merging."
    )

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "name"], name="one_series_per_name")]
        indexes = [
            models.Index(fields=["name", "last_value", "id"], name="series_by_result"),
            models.Index(fields=["name", "run"], condition=models.Q(non_finite__gt=0), name="tainted_series"),
        ]

    def __str__(self) -> str:
        return self.name


class Chunk(models.Model):
    """The points of a series from index `start` up to `stop`."""

    series = models.ForeignKey(Series, models.CASCADE, related_name="chunks", db_index=False)
    start = models.BigIntegerField()
    stop = models.BigIntegerField()
    non_finite = models.PositiveIntegerField()
    outline = models.BinaryField(null=True, help_text="Min/max downsampling of a full chunk.")
    fine_outline = models.BinaryField(null=True, help_text="Min/max downsampling with more points.")
    data = models.BinaryField()

    class Meta:
        ordering = ["start"]
        constraints = [models.UniqueConstraint(fields=["series", "start"], name="one_chunk_per_start")]

    def __str__(self) -> str:
        return f"points {self.start} to {self.stop}"
