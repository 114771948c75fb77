from functools import cached_property

from django.conf import settings
from django.db import models
from django.urls import reverse

from webapp.code.models import Code
from webapp.core import ids
from webapp.projects.models import Project
from webapp.runs.models import Experiment
from webapp.sweeps.space import Axis
from webapp.sweeps.spec import SearchSpec


class SweepState(models.TextChoices):
    RUNNING = "running"
    PAUSED = "paused"
    FINISHED = "finished"


class TrialState(models.TextChoices):
    WAITING = "waiting"
    """It waits for its turn to start, or to go on."""
    RUNNING = "running"
    JUDGED = "judged"
    """It is scored at a rung, and waits for the others of its batch."""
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
    experiment = models.JSONField(help_text="Base spec, which each trial's values override.")
    code = models.ForeignKey(Code, models.PROTECT, null=True, related_name="sweeps")
    search_json = models.JSONField(help_text="`SearchSpec`, with every default filled in.")
    axes_json = models.JSONField()
    seeds = models.JSONField()
    steps = models.BigIntegerField(null=True, help_text="Total steps of a complete trial.")
    rungs = models.JSONField()
    state = models.CharField(max_length=16, choices=SweepState, default=SweepState.RUNNING, db_index=True)
    reason = models.TextField(blank=True, help_text="Reason for being paused or waiting.")
    created = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("sweep", args=[self.id])

    @cached_property
    def search(self) -> SearchSpec:
        return SearchSpec.model_validate(self.search_json)

    @cached_property
    def axes(self) -> list[Axis]:
        return list(map(Axis.model_validate, self.axes_json))


class Trial(models.Model):
    """One choice of values, run on a group of seeds."""

    sweep = models.ForeignKey(Sweep, models.CASCADE, related_name="trials", db_index=False)
    number = models.PositiveIntegerField()
    batch = models.PositiveIntegerField(
        default=0, help_text="Bracket: trials of one batch are pruned against one another."
    )
    values = models.JSONField()
    seeds = models.JSONField()
    experiment = models.OneToOneField(Experiment, models.SET_NULL, null=True, related_name="trial")
    launched = models.BooleanField(default=False)
    parent = models.ForeignKey("self", models.CASCADE, null=True, related_name="children")
    start = models.BigIntegerField(default=0, help_text="Step at which it is forked from its parent.")
    confirms = models.ForeignKey("self", models.CASCADE, null=True, related_name="confirmations")
    until = models.BigIntegerField(
        null=True, help_text="Step at which a confirmation's schedule changes again."
    )

    state = models.CharField(max_length=16, choices=TrialState, default=TrialState.WAITING)
    target = models.BigIntegerField(null=True, help_text="Step that it runs to, or was last scored at.")
    history = models.JSONField(default=list, help_text="Steps at which it was scored, each with its score.")
    seed_scores = models.JSONField(
        default=list, help_text="Latest score of each seed. Null for a seed that failed."
    )
    error = models.TextField(blank=True)
    dismissed = models.BooleanField(
        default=False, db_default=False, help_text="A confirmation that is not shown. Its seeds stay used."
    )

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

    def has_used_its_budget(self, sweep: Sweep) -> bool:
        """The sweep's first one. Anything beyond it is an extension."""
        first = sweep.experiment.get("steps")
        return bool(first and self.step >= first and not self.confirms_id)

    @property
    def env(self) -> str:
        """The trial's environment.

        Scores on different ones have no common scale, so trials are ranked within each.
        """
        return str(self.values.get("env", ""))
