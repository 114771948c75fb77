from django.conf import settings
from django.db import models

from webapp.accounts.models import Role
from webapp.runs.models import Project, Run


class Membership(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="memberships", db_index=False)
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="memberships")
    role = models.PositiveSmallIntegerField(choices=Role)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "user"], name="one_role_per_project")]

    def __str__(self) -> str:
        return f"{self.user} as {self.get_role_display()}"


class Invitation(models.Model):
    """Lets one person in, to a project or else to the lab. Only a hash of its link is kept."""

    digest = models.CharField(max_length=64, unique=True)
    note = models.CharField(max_length=200, blank=True, help_text="Whom it is for.")
    project = models.ForeignKey(Project, models.CASCADE, null=True, related_name="invitations")
    role = models.PositiveSmallIntegerField(choices=Role)
    inviter = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    expires = models.DateTimeField()

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"invitation for {self.note or 'someone'}"


class Share(models.Model):
    """Shows a comparison to anyone with its link. Only a hash of that is kept."""

    digest = models.CharField(max_length=64, unique=True)
    title = models.CharField(max_length=200)
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="shares")
    runs = models.ManyToManyField(Run, related_name="+")
    view = models.TextField(blank=True, help_text="The query string that says how they are drawn and scored.")
    expires = models.DateTimeField(null=True)
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return self.title


class Entry(models.Model):
    """A line of the record. It holds words, so it outlasts what it is about."""

    time = models.DateTimeField(auto_now_add=True)
    who = models.CharField(max_length=400)
    action = models.CharField(max_length=200)
    subject = models.TextField(blank=True)
    project = models.ForeignKey(Project, models.PROTECT, null=True, related_name="+")
    refused = models.BooleanField(default=False)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"{self.who}: {self.action} {self.subject}".strip()
