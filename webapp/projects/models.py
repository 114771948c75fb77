from django.conf import settings
from django.db import models
from django.urls import reverse

from webapp.accounts.models import Role
from webapp.core import ids


class Project(models.Model):
    id = models.CharField(primary_key=True, max_length=ids.LENGTH, default=ids.new_id)
    name = models.CharField(max_length=200, unique=True)
    everyone = models.PositiveSmallIntegerField(
        choices=Role, null=True, help_text="Default role of all who are not guests. Null for none."
    )
    former_names = models.JSONField(
        default=list, help_text="They still lead here, as scripts and stored specs have them."
    )
    archived = models.BooleanField(
        default=False, db_default=False, help_text="Whether it is only to be read."
    )
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        db_table = "runs_project"

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("project", args=[self.id])


class Membership(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="memberships", db_index=False)
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="memberships")
    role = models.PositiveSmallIntegerField(choices=Role)

    class Meta:
        db_table = "people_membership"
        constraints = [models.UniqueConstraint(fields=["project", "user"], name="one_role_per_project")]

    def __str__(self) -> str:
        return f"{self.user} as {self.get_role_display()}"
