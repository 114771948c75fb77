from django.conf import settings
from django.db import models

from webapp.runs.models import Run
from webapp.workspace.models import SavedView


class Share(models.Model):
    """A link that shows a comparison to anyone. Only a hash of its secret is stored."""

    digest = models.CharField(max_length=64, unique=True)
    title = models.CharField(max_length=200)
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="shares")
    runs = models.ManyToManyField(Run, related_name="+")
    saved_view = models.ForeignKey(
        SavedView,
        models.CASCADE,
        null=True,
        related_name="shares",
        help_text="Shown live, in place of `runs`.",
    )
    view = models.TextField(blank=True, help_text="Query string that says how they are drawn and scored.")
    expires = models.DateTimeField(null=True)
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        db_table = "people_share"
        ordering = ["-id"]

    def __str__(self) -> str:
        return self.title
