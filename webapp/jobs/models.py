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


class Job(models.Model):
    """Work that the scheduler gives to a worker, one attempt at a time: a run, a playback or a probe."""

    id = models.CharField(primary_key=True, max_length=ids.LENGTH, default=ids.new_id)
    state = models.CharField(max_length=16, choices=State, default=State.QUEUED, db_index=True)
    error = models.TextField(blank=True)
    attempt = models.PositiveIntegerField(
        default=0, help_text="Attempt number: the fencing token of workers' writes."
    )
    worker = models.ForeignKey(Worker, models.SET_NULL, null=True, related_name="%(class)ss")
    heartbeat = models.DateTimeField(null=True)

    class Meta:
        abstract = True


class ShortJob(Job):
    """A job that takes no slot, since it would be of no use after waiting behind runs that last for days."""

    created = models.DateTimeField(auto_now_add=True)
    reason = models.TextField(blank=True, help_text="Reason for waiting.")
    faults = models.PositiveIntegerField(default=0)
    claim = models.CharField(
        max_length=ids.LENGTH, blank=True, help_text="Holder of the lease, once one has claimed it."
    )

    class Meta:
        abstract = True
