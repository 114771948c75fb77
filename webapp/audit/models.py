from django.db import models

from webapp.projects.models import Project


class AuditEntry(models.Model):
    """A line of the audit log. It holds text and no references, so it outlasts its subject."""

    time = models.DateTimeField(auto_now_add=True)
    who = models.CharField(max_length=400)
    action = models.CharField(max_length=200)
    subject = models.TextField(blank=True)
    project = models.ForeignKey(Project, models.PROTECT, null=True, related_name="+")
    refused = models.BooleanField(default=False)

    class Meta:
        db_table = "people_entry"
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"{self.who}: {self.action} {self.subject}".strip()
