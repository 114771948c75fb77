from django.db import models

from webapp.core import ids
from webapp.workers.models import Worker


class State(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    PAUSED = "paused"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


ACTIVE = (State.QUEUED, State.RUNNING)


ENDED = (State.SUCCEEDED, State.FAILED, State.CANCELLED)


class Errand(models.Model):
    """A short job for a worker. `errands` changes its state."""

    id = models.CharField(primary_key=True, max_length=ids.LENGTH, default=ids.new_id)
    created = models.DateTimeField(auto_now_add=True)
    state = models.CharField(max_length=16, choices=State, default=State.QUEUED, db_index=True)
    reason = models.TextField(blank=True, help_text="Why it waits.")
    error = models.TextField(blank=True)
    attempt = models.PositiveIntegerField(default=0, help_text="The fencing token of workers' writes.")
    faults = models.PositiveIntegerField(default=0)
    worker = models.ForeignKey(Worker, models.SET_NULL, null=True, related_name="%(class)ss")
    claim = models.CharField(max_length=ids.LENGTH, blank=True, help_text="Names the task that took it.")
    heartbeat = models.DateTimeField(null=True)

    class Meta:
        abstract = True
