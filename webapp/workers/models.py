from datetime import timedelta

from django.conf import settings
from django.db import models
from django.db.models.functions import Now

from webapp.core import ids, release


def lost_before() -> models.Expression:
    """The time before which a heartbeat is lost. It is by the database's clock, as machines' differ."""
    return Now() - timedelta(seconds=settings.LOST_SECONDS)


class WorkerQuerySet(models.QuerySet["Worker"]):
    def online(self) -> "WorkerQuerySet":
        return self.filter(stopped=False, heartbeat__gte=lost_before())

    def responsive(self) -> "WorkerQuerySet":
        """The workers heard from very lately, so a lost run does not go back to one that is nearly lost."""
        lately = Now() - timedelta(seconds=settings.LOST_SECONDS / 2)
        return self.filter(stopped=False, heartbeat__gte=lately)

    def same_release(self) -> "WorkerQuerySet":
        """The workers of the server's own release. Only these get jobs."""
        return self.filter(release=release.name())


class Worker(models.Model):
    """One worker process. A restarted worker is a new one, with a queue of its own."""

    id = models.CharField(primary_key=True, max_length=ids.LENGTH, default=ids.new_id)
    name = models.CharField(max_length=200)
    host = models.CharField(max_length=255)
    # A worker too old to know of this column leaves it to the database.
    release = models.CharField(max_length=100, db_default="", default=release.name)
    slots = models.PositiveIntegerField()
    inventory = models.JSONField(help_text="`Inventory`: the worker's hardware and packages.")
    usage = models.JSONField(default=dict, help_text="`Usage`, as of the last heartbeat.")
    draining = models.BooleanField(default=False)
    stopped = models.BooleanField(default=False)
    started = models.DateTimeField(auto_now_add=True)
    heartbeat = models.DateTimeField(db_default=Now(), db_index=True)

    objects = WorkerQuerySet.as_manager()

    def __str__(self) -> str:
        return self.name

    @property
    def release_mismatch(self) -> str:
        if self.release == release.name():
            return ""
        theirs = f"rldeck {self.release}" if self.release else "an older rldeck"
        return f"Worker {self.name} has {theirs} and the server has {release.name()}, so it gets no runs."
