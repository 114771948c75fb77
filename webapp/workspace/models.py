from django.conf import settings
from django.db import models
from django.urls import reverse

from webapp.core import ids
from webapp.projects.models import Project


class SavedView(models.Model):
    """A workspace's filter, groups and panels. It holds no runs, so new ones that pass appear in it."""

    id = models.CharField(primary_key=True, max_length=ids.LENGTH, default=ids.new_id)
    project = models.ForeignKey(Project, models.CASCADE, related_name="views")
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="+")
    name = models.CharField(max_length=200)
    notes = models.TextField(blank=True)
    query = models.TextField(blank=True, help_text="Query string of the workspace.")
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["project", "name"], name="one_view_per_name")]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("view", args=[self.id])
