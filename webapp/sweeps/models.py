from functools import cached_property

from django.conf import settings
from django.db import models
from django.urls import reverse

from webapp.code.models import Code
from webapp.core import ids
from webapp.projects.models import Project
from webapp.runs.models import Experiment
from webapp.sweeps.space import Axis
from webapp.sweeps.spec import Search


class SweepState(models.TextChoices):
    RUNNING = "running"
    PAUSED = "paused"
    FINISHED = "finished"


class TrialState(models.TextChoices):
    WAITING = "waiting"
    """For its turn to start, or to go on."""
    RUNNING = "running"
    JUDGED = "judged"
    """It is at a rung, and waits for the others."""
    STOPPED = "stopped"
    COMPLETE = "complete"
    FAILED = "failed"
    SKIPPED = "skipped"


OPEN = (TrialState.WAITING, TrialState.RUNNING, TrialState.JUDGED)


class Sweep(models.Model):
    id = models.CharField(primary_key=True, max_length=ids.LENGTH, default=ids.new_id)
    project = models.ForeignKey(Project, models.PROTECT, related_name="+")
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="sweeps")
    name = models.CharField(max_length=200)
    experiment = models.JSONField(help_text="The spec that each trial's values are laid over.")
    code = models.ForeignKey(Code, models.PROTECT, null=True, related_name="sweeps")
    search_json = models.JSONField(help_text="A `Search`, with nothing left open.")
    axes_json = models.JSONField()
    seeds = models.JSONField()
    steps = models.BigIntegerField(null=True, help_text="The budget of a complete trial.")
    rungs = models.JSONField()
    state = models.CharField(max_length=16, choices=SweepState, default=SweepState.RUNNING, db_index=True)
    reason = models.TextField(blank=True, help_text="Why it is paused, or what it waits for.")
    created = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("sweep", args=[self.id])

    @cached_property
    def search(self) -> Search:
        return Search.model_validate(self.search_json)

    @cached_property
    def axes(self) -> list[Axis]:
        return list(map(Axis.model_validate, self.axes_json))


class Trial(models.Model):
    """One choice of values, run on a group of seeds."""

    sweep = models.ForeignKey(Sweep, models.CASCADE, related_name="trials", db_index=False)
    number = models.PositiveIntegerField()
    batch = models.PositiveIntegerField(
        default=0, help_text="Trials of one batch are cut against one another."
    )
    values = models.JSONField()
    seeds = models.JSONField()
    experiment = models.OneToOneField(Experiment, models.SET_NULL, null=True, related_name="trial")
    launched = models.BooleanField(default=False)
    parent = models.ForeignKey("self", models.CASCADE, null=True, related_name="children")
    start = models.BigIntegerField(default=0, help_text="The step at which it is forked from its parent.")
    confirms = models.ForeignKey("self", models.CASCADE, null=True, related_name="confirmations")
    until = models.BigIntegerField(null=True, help_text="Where a confirmation's schedule changes again.")

    state = models.CharField(max_length=16, choices=TrialState, default=TrialState.WAITING)
    target = models.BigIntegerField(null=True, help_text="The step that it runs to, or was last judged at.")
    history = models.JSONField(default=list, help_text="Each step at which it was judged, with its score.")
    seed_scores = models.JSONField(default=list, help_text="The latest. Null for a seed that failed.")
    error = models.TextField(blank=True)

    class Meta:
        ordering = ["number"]
        constraints = [models.UniqueConstraint(fields=["sweep", "number"], name="one_trial_per_number")]

    def __str__(self) -> str:
        return f"trial {self.number}"

    @property
    def step(self) -> int:
        return int(self.history[-1][0]) if self.history else 0

    @property
    def score(self) -> float | None:
        return float(self.history[-1][1]) if self.history and self.state != TrialState.FAILED else None

    @property
    def env(self) -> str:
        """Scores on different environments have no scale in common, so trials are ranked within each."""
        return str(self.values.get("env", ""))
