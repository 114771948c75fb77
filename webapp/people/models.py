from django.conf import settings
from django.db import models

from webapp.accounts.models import Role
from webapp.projects import access
from webapp.projects.models import Project


class Invitation(models.Model):
    """An invitation for one person, to a project or else to the lab. Only a hash of its link is stored."""

    digest = models.CharField(max_length=64, unique=True)
    note = models.CharField(max_length=200, blank=True, help_text="Invitee, in the inviter's words.")
    project = models.ForeignKey(Project, models.CASCADE, null=True, related_name="invitations")
    role = models.PositiveSmallIntegerField(choices=Role)
    inviter = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    expires = models.DateTimeField()

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"invitation for {self.note or 'someone'}"

    @property
    def has_lapsed(self) -> bool:
        """Whether its inviter could no longer make it."""
        if self.project:
            return access.role_in(self.inviter, self.project) != Role.ADMIN
        return not access.in_all_projects(self.inviter)
