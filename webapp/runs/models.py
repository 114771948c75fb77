from typing import Any

from django.conf import settings
from django.db import models
from django.urls import reverse
from django.utils import timezone

from webapp import ids
from webapp.fleet.models import Worker


class State(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    PAUSED = "paused"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


ACTIVE = (State.QUEUED, State.RUNNING)


class Wish(models.TextChoices):
    """What a running run has been asked to do once it has saved."""

    PAUSE = "pause"
    CANCEL = "cancel"
    REQUEUE = "requeue"


class Project(models.Model):
    id = models.CharField(primary_key=True, max_length=ids.LENGTH, default=ids.new_id)
    name = models.CharField(max_length=200, unique=True)
    created = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.name


class Experiment(models.Model):
    id = models.CharField(primary_key=True, max_length=ids.LENGTH, default=ids.new_id)
    project = models.ForeignKey(Project, models.PROTECT, related_name="experiments")
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="experiments")
    name = models.CharField(max_length=200)
    spec = models.JSONField()
    needs = models.JSONField(help_text="The `Needs` of each of its runs.")
    idempotency_key = models.CharField(max_length=200, blank=True)
    request_digest = models.CharField(max_length=64, blank=True)
    created = models.DateTimeField(auto_now_add=True, db_index=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["owner", "idempotency_key"],
                condition=~models.Q(idempotency_key=""),
                name="one_experiment_per_key",
            )
        ]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("experiment", args=[self.id])

    def runs_in_order(self) -> list["Run"]:
        """As the spec lists their seeds."""
        position = {seed: index for index, seed in enumerate(self.spec["seeds"])}
        return sorted(self.runs.all(), key=lambda run: position[run.seed])


class Run(models.Model):
    """One seed of an experiment. Only `lifecycle` changes its state."""

    id = models.CharField(primary_key=True, max_length=ids.LENGTH, default=ids.new_id)
    experiment = models.ForeignKey(Experiment, models.CASCADE, related_name="runs")
    kind = models.CharField(max_length=16, default="train")
    seed = models.BigIntegerField()
    plan = models.JSONField()
    origin = models.ForeignKey("Snapshot", models.PROTECT, null=True, related_name="forks")
    created = models.DateTimeField(default=timezone.now, db_index=True)

    state = models.CharField(max_length=16, choices=State, default=State.QUEUED, db_index=True)
    wish = models.CharField(max_length=16, choices=Wish, blank=True)
    reason = models.TextField(blank=True, help_text="Why it waits, or why it is asked to stop.")
    error = models.TextField(blank=True)
    priority = models.IntegerField(default=0)
    faults = models.PositiveIntegerField(default=0, help_text="In a row, with no new snapshot between.")
    not_before = models.DateTimeField(null=True)

    attempt = models.PositiveIntegerField(default=0, help_text="The fencing token of workers' writes.")
    worker = models.ForeignKey(Worker, models.SET_NULL, null=True, related_name="runs")
    gpu = models.CharField(max_length=64, blank=True)
    claimed = models.BooleanField(default=False)
    heartbeat = models.DateTimeField(null=True)

    step = models.BigIntegerField(default=0)
    steps = models.BigIntegerField()
    step_unit = models.CharField(max_length=32)
    pace = models.FloatField(default=0, help_text="Steps a second, lately.")
    clocked = models.FloatField(default=0, help_text="Seconds of running since a user last queued it.")
    resume = models.CharField(max_length=16, blank=True)
    approximate = models.JSONField(default=list, help_text="Why it may differ from an unbroken twin.")
    runtime = models.JSONField(default=dict)

    def __str__(self) -> str:
        return f"{self.experiment.name}, seed {self.seed}"

    def get_absolute_url(self) -> str:
        return reverse("run", args=[self.id])

    @property
    def spec(self) -> dict[str, Any]:
        return dict(self.plan["spec"])

    @property
    def active(self) -> bool:
        return self.state in ACTIVE

    @property
    def percent(self) -> int:
        return min(100 * self.step // self.steps, 100)

    @property
    def seconds_left(self) -> float | None:
        return (
            max(self.steps - self.step, 0) / self.pace if self.state == State.RUNNING and self.pace else None
        )


class Attempt(models.Model):
    """One stretch of a run on one worker."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="attempts")
    number = models.PositiveIntegerField()
    worker_name = models.CharField(max_length=200)
    claim = models.CharField(max_length=ids.LENGTH, blank=True, help_text="Names the task that took it.")
    writes = models.PositiveIntegerField(default=0, help_text="Lets a repeated write be recognised.")
    cut = models.JSONField(null=True, help_text="The length of each series when it began.")
    opened = models.DateTimeField(auto_now_add=True)
    closed = models.DateTimeField(null=True)
    outcome = models.CharField(max_length=16, blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "number"], name="one_attempt_per_number")]

    def __str__(self) -> str:
        return f"attempt {self.number}"


class Event(models.Model):
    run = models.ForeignKey(Run, models.CASCADE, related_name="events")
    kind = models.CharField(max_length=16, help_text="The state that the run entered, or `note`.")
    message = models.TextField()
    step = models.BigIntegerField()
    attempt = models.PositiveIntegerField()
    time = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return self.message


class LogPiece(models.Model):
    run = models.ForeignKey(Run, models.CASCADE, related_name="log")
    text = models.TextField()

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return self.text


class Snapshot(models.Model):
    id = models.CharField(primary_key=True, max_length=ids.LENGTH, default=ids.new_id)
    run = models.ForeignKey(
        Run,
        models.PROTECT,
        null=True,
        related_name="snapshots",
        help_text="Null for an upload, and for one that only its forks still need.",
    )
    uploader = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+")
    number = models.PositiveIntegerField(default=0, help_text="Counts a run's snapshots from 1.")
    step = models.BigIntegerField()
    key = models.CharField(max_length=200, unique=True)
    size = models.BigIntegerField()
    sha256 = models.CharField(max_length=64, db_index=True)
    weights_sha256 = models.CharField(max_length=64)
    format_version = models.PositiveIntegerField()
    plan = models.JSONField()
    runtime = models.JSONField()
    counts = models.JSONField(default=dict, help_text="How many stored points of each series it covers.")
    eval_return = models.FloatField(null=True)
    pinned = models.BooleanField(default=False)
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["step", "created"]

    def __str__(self) -> str:
        return f"{self.plan['spec']['name']}, seed {self.plan['spec']['seeds'][0]}, step {self.step:,}"


class Sweeping(models.Model):
    """A file or folder in storage whose files are to go, except those that a snapshot names."""

    path = models.CharField(max_length=200)

    def __str__(self) -> str:
        return self.path
