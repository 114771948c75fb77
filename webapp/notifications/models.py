from urllib.parse import urlsplit

from django.db import models
from django.utils import timezone

from webapp.core import ids
from webapp.projects.models import Project


class AllowedWebhookPrefix(models.Model):
    """An address under which webhooks are allowed."""

    prefix = models.CharField(max_length=2000, unique=True)

    class Meta:
        db_table = "notices_allowance"
        ordering = ["prefix"]

    def __str__(self) -> str:
        return self.prefix


class Webhook(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="webhooks")
    url = models.CharField(max_length=2000)
    secret = models.CharField(max_length=100)
    outcome = models.TextField(blank=True, help_text="Outcome of the last delivery.")

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        """The URL without most of its path, which for Slack is the password."""
        return f"{urlsplit(self.url).netloc}/\N{HORIZONTAL ELLIPSIS}{self.url[-4:]}"


class Notification(models.Model):
    """A message that has yet to reach one receiver: a webhook, or else an e-mail address."""

    id = models.CharField(primary_key=True, max_length=ids.LENGTH, default=ids.new_id)
    webhook = models.ForeignKey(Webhook, models.CASCADE, null=True, related_name="+")
    email = models.CharField(max_length=254, blank=True)
    content = models.JSONField(help_text="`NotificationContent`.")
    tries = models.PositiveIntegerField(default=0)
    due = models.DateTimeField(default=timezone.now, db_index=True)

    class Meta:
        db_table = "notices_notice"

    def __str__(self) -> str:
        return f"notification for {self.webhook or self.email}"
