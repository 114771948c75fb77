from django.conf import settings
from django.db import models
from django.urls import reverse

from webapp.datasets.models import Dataset
from webapp.projects.models import Project
from webapp.runs.models import Run, Snapshot


class Publication(models.Model):
    """A name such as `lander/latest`, which stands for one of its versions at a time."""

    name = models.CharField(max_length=101, unique=True)
    project = models.ForeignKey(Project, models.PROTECT, related_name="+")
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="+")
    dataset_name = models.CharField(max_length=100, help_text="Dataset that its actors' episodes go to.")
    dataset = models.ForeignKey(
        Dataset,
        models.PROTECT,
        null=True,
        related_name="publications",
        help_text="That dataset. Null until the first version.",
    )
    current = models.ForeignKey("Version", models.SET_NULL, null=True, related_name="+")
    follows = models.ForeignKey(
        Run, models.SET_NULL, null=True, related_name="+", help_text="Run whose best snapshot is published."
    )
    error = models.TextField(blank=True, help_text="Error that stopped it following a run.")
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("policy", args=self.words)

    @property
    def words(self) -> list[str]:
        return self.name.split("/")


class Version(models.Model):
    """One policy file of a publication. It is a file of its own, so it outlasts its snapshot."""

    publication = models.ForeignKey(Publication, models.CASCADE, related_name="versions", db_index=False)
    number = models.PositiveIntegerField()
    key = models.CharField(max_length=200, unique=True)
    size = models.BigIntegerField()
    sha256 = models.CharField(max_length=64, db_index=True)
    snapshot = models.ForeignKey(Snapshot, models.SET_NULL, null=True, related_name="+")
    snapshot_sha256 = models.CharField(max_length=64)
    source = models.CharField(max_length=300, help_text="Source snapshot, in words.")
    step = models.BigIntegerField()
    eval_return = models.FloatField(null=True)
    spec = models.JSONField()
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["number"]
        constraints = [
            models.UniqueConstraint(fields=["publication", "number"], name="one_version_per_number")
        ]

    def __str__(self) -> str:
        return f"{self.publication} version {self.number}"


class Release(models.Model):
    """A line of history: from then on, the name stood for this version."""

    version = models.ForeignKey(Version, models.CASCADE, related_name="releases")
    message = models.TextField()
    time = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return self.message


class ActorToken(models.Model):
    """A token that fetches one name's policy and uploads its episodes. Only its hash is stored."""

    publication = models.ForeignKey(Publication, models.CASCADE, related_name="tokens")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    name = models.CharField(max_length=200)
    digest = models.CharField(max_length=64, unique=True)
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return self.name
