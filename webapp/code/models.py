from django.db import models
from django.urls import reverse

from webapp.jobs.models import ShortJob


class Code(models.Model):
    """A folder that a user sent. Its hash covers its files' names, modes and contents."""

    sha256 = models.CharField(primary_key=True, max_length=64)
    key = models.CharField(max_length=200, unique=True)
    size = models.BigIntegerField(help_text="Unpacked.")
    files = models.JSONField(help_text="Each file's name and size.")
    commit = models.CharField(max_length=64, blank=True)
    diff = models.TextField(blank=True, help_text="Against that commit.")
    sent = models.DateTimeField(help_text="When it was last sent.")

    class Meta:
        default_permissions = ()
        permissions = [("run_code", "Can run code on workers")]

    def __str__(self) -> str:
        return self.sha256[:12]

    def get_absolute_url(self) -> str:
        return reverse("code", args=[self.sha256])


class Probe(ShortJob):
    """Asks a worker about experiments that only their own code can judge."""

    digest = models.CharField(max_length=64, unique=True, help_text="Of the questions.")
    # Text, as PostgreSQL's JSON would not keep the order of keys, which is the order of a form.
    questions = models.TextField()
    findings = models.TextField(blank=True)
    asked = models.DateTimeField(help_text="When someone last waited for it.")

    def __str__(self) -> str:
        return f"probe {self.id}"
