from urllib.parse import urlsplit

from django.db import models
from django.utils import timezone

from webapp.core import ids
from webapp.projects.models import Project


class Allowance(models.Model):
    """Webhooks may go under this address."""

    prefix = models.CharField(max_length=2000, unique=True)

    class Meta:
        ordering = ["prefix"]

    def __str__(self) -> str:
        return self.prefix


class Webhook(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="webhooks")
    url = models.CharField(max_length=2000)
    secret = models.CharField(max_length=100)
    outcome = models.TextField(blank=True, help_text="Of the last try.")

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        """Without most of the path, which for Slack is the password."""
        return f"{urlsplit(self.url).netloc}/\N{HORIZONTAL ELLIPSIS}{self.url[-4:]}"


class Notice(models.Model):
    """A message that has yet to reach one receiver: a webhook, or else an e-mail address."""

    id = models.CharField(primary_key=True, max_length=ids.LENGTH, default=ids.new_id)
    webhook = models.ForeignKey(Webhook, models.CASCADE, null=True, related_name="+")
    email = models.CharField(max_length=254, blank=True)
    content = models.JSONField(help_text="A `News`.")
    tries = models.PositiveIntegerField(default=0)
    due = models.DateTimeField(default=timezone.now, db_index=True)

    def __str__(self) -> str:
        return f"notice for {self.webhook or self.email}"
