from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db import models
from django.db.models.functions import Now

from webapp.core import ids, release
from webapp.core.clock import has_heartbeat
from webapp.projects.models import Project


class WorkerToken(models.Model):
    """What an HTTP worker has in place of the passwords of the database, Redis and storage."""

    name = models.CharField(max_length=200)
    digest = models.CharField(max_length=64, unique=True)
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="worker_tokens")
    # Not a many-to-many field, whose last project's deletion would open the token to all.
    project_ids = models.JSONField(null=True, help_text="Projects whose jobs it gets. Null for all.")
    created = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.name

    def serves(self, project_id: str | None) -> bool:
        return self.project_ids is None or project_id in self.project_ids

    @property
    def projects(self) -> list[str] | None:
        names = Project.objects.filter(pk__in=self.project_ids or []).order_by("name")
        return self.project_ids and list(names.values_list("name", flat=True))


class WorkerQuerySet(models.QuerySet["Worker"]):
    def online(self) -> "WorkerQuerySet":
        return self.filter(has_heartbeat(), stopped=False)

    def responsive(self) -> "WorkerQuerySet":
        """The workers heard from very lately, so a lost run does not go back to one that is nearly lost."""
        return self.filter(has_heartbeat(settings.LOST_SECONDS / 2), stopped=False)

    def same_release(self) -> "WorkerQuerySet":
        """The workers of the server's own release. Only these get jobs."""
        return self.filter(release=release.name())

    def available(self) -> "WorkerQuerySet":
        """The workers that can be given a job now, each with its token."""
        return self.responsive().same_release().filter(draining=False).select_related("token")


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
    token = models.ForeignKey(
        WorkerToken, models.CASCADE, null=True, related_name="workers", help_text="Null for a Celery worker."
    )
    slurm_job = models.CharField(max_length=200, db_default="", default="", blank=True)

    objects = WorkerQuerySet.as_manager()

    def __str__(self) -> str:
        return self.name

    def serves(self, project_id: str | None) -> bool:
        return not self.token or self.token.serves(project_id)

    @property
    def release_mismatch(self) -> str:
        if self.release == release.name():
            return ""
        theirs = f"rldeck {self.release}" if self.release else "an older rldeck"
        return f"Worker {self.name} has {theirs} and the server has {release.name()}, so it gets no runs."


class SlurmSubmitterQuerySet(models.QuerySet["SlurmSubmitter"]):
    def online(self) -> "SlurmSubmitterQuerySet":
        # A report from the future was made before the clock went back.
        soon = Now() + timedelta(seconds=settings.LOST_SECONDS)
        return (
            self.filter(expires__gt=Now(), reported__lt=soon).select_related("token").order_by("name", "pk")
        )


class SlurmSubmitter(models.Model):
    """A `rldeck slurm` on a login node, as of its last report."""

    token = models.ForeignKey(WorkerToken, models.CASCADE, related_name="slurm_submitters", db_index=False)
    name = models.CharField(max_length=200)
    instance = models.CharField(max_length=200)
    host = models.CharField(max_length=200)
    max_jobs = models.PositiveIntegerField()
    jobs = models.JSONField(
        default=list, help_text="Each a `SlurmJob`, and whether its worker has `started`."
    )
    problem = models.TextField(blank=True)
    slots = models.PositiveIntegerField(null=True, help_text="Of each job. Null until one is submitted.")
    inventory = models.JSONField(
        null=True, help_text="Of the latest job's worker, or else as Slurm gives it."
    )
    reported = models.DateTimeField()
    expires = models.DateTimeField()

    objects = SlurmSubmitterQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["token", "name"], name="one_submitter_per_name")]

    def __str__(self) -> str:
        return self.name

    @property
    def awaited_jobs(self) -> list[dict[str, Any]]:
        """Its jobs that are pending, or whose workers are starting."""
        return [job for job in self.jobs if not job["started"]]

    @property
    def waiting_reason(self) -> str:
        """What to tell work that waits for one of its jobs."""
        if awaited := self.awaited_jobs:
            job = next((job for job in awaited if job["state"] != "PENDING"), awaited[0])
            if job["state"] != "PENDING":
                return f"Waiting for the worker of Slurm job {job['id']} to start."
            reason = f" ({job['reason']})" if job["reason"] not in ("", "None") else ""
            return f"Waiting for Slurm job {job['id']}, which is pending{reason}."
        if self.problem:
            return "Waiting for a Slurm job, but they are failing. The Workers page shows why."
        if len(self.jobs) >= self.max_jobs:
            return f"Waiting for room in a Slurm job: there are {self.max_jobs}, which is --max-jobs."
        return "Waiting for `rldeck slurm` to submit a Slurm job."
