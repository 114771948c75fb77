from django.db import models
from django.urls import reverse

from webapp.jobs.models import ShortJob
from webapp.projects.models import Project


class Code(models.Model):
    """A folder that a user sent. Its hash covers its files' names, modes and contents."""

    sha256 = models.CharField(primary_key=True, max_length=64)
    key = models.CharField(max_length=200, unique=True)
    size = models.BigIntegerField(help_text="Size in bytes, unpacked.")
    files = models.JSONField(help_text="Each file's name and size.")
    commit = models.CharField(max_length=64, blank=True)
    diff = models.TextField(blank=True, help_text="Diff against that commit.")
    sent = models.DateTimeField(help_text="Time of the last upload.")

    class Meta:
        default_permissions = ()
        permissions = [("run_code", "Can run code on workers")]

    def __str__(self) -> str:
        return self.sha256[:12]

    def get_absolute_url(self) -> str:
        return reverse("code", args=[self.sha256])


class Probe(ShortJob):
    """A job that has a worker validate specs that name a user's own code."""

    digest = models.CharField(max_length=64, unique=True, help_text="SHA-256 of the requests.")
    # Text, as PostgreSQL's JSON would not keep the order of keys, which is the order of a form.
    requests = models.TextField(db_column="questions")
    results = models.TextField(db_column="findings", blank=True)
    project = models.ForeignKey(
        Project, models.SET_NULL, null=True, related_name="+", help_text="Null if it is yet to be made."
    )
    asked = models.DateTimeField(help_text="Time at which a client last waited for it.")

    def __str__(self) -> str:
        return f"probe {self.id}"
