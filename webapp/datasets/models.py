from django.conf import settings
from django.db import models
from django.urls import reverse

from rlcore.envs.space_json import EnvSpaces, summarize_space
from webapp.core import ids
from webapp.projects.models import Project


class Dataset(models.Model):
    id = models.CharField(primary_key=True, max_length=ids.LENGTH, default=ids.new_id)
    name = models.CharField(max_length=100, unique=True)
    project = models.ForeignKey(Project, models.PROTECT, related_name="+")
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="+")
    env = models.CharField(max_length=200, blank=True, help_text="Environment that its first episodes name.")
    spaces = models.JSONField(help_text="`EnvSpaces`: the observation and action spaces.")
    episode_count = models.BigIntegerField(default=0, help_text="Without those that were withdrawn.")
    withdrawals = models.PositiveIntegerField(default=0, db_default=0)
    steps = models.BigIntegerField(default=0)
    size = models.BigIntegerField(default=0)
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("dataset", args=[self.name])

    @property
    def episodes_added(self) -> int:
        return int(self.parts.aggregate(total=models.Max("episodes_so_far", default=0))["total"])

    @property
    def version(self) -> str:
        """What follows the @ in a spec: the episodes that had been added, and the withdrawals, if any."""
        return f"{self.episodes_added}" + f".{self.withdrawals}" * bool(self.withdrawals)

    @property
    def layout(self) -> EnvSpaces:
        return EnvSpaces(*self.spaces)

    @property
    def observation_space(self) -> str:
        return summarize_space(self.layout.observation_space)

    @property
    def action_space(self) -> str:
        return summarize_space(self.layout.action_space)


class DatasetPart(models.Model):
    """One uploaded Minari file of a dataset. A run trains on the first so many parts."""

    id = models.CharField(primary_key=True, max_length=ids.LENGTH, default=ids.new_id)
    dataset = models.ForeignKey(Dataset, models.CASCADE, related_name="parts", db_index=False)
    key = models.CharField(max_length=200, unique=True)
    size = models.BigIntegerField()
    sha256 = models.CharField(max_length=64)
    episode_count = models.PositiveIntegerField()
    steps = models.BigIntegerField()
    episodes_so_far = models.BigIntegerField(
        help_text="Episodes in the dataset up to and including this part."
    )
    withdrawal = models.PositiveIntegerField(
        null=True, help_text="Number of the withdrawal that took it from later runs, from 1."
    )
    made_by = models.CharField(max_length=500, blank=True, help_text="Behaviour policy, in words.")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="+")
    actor = models.CharField(max_length=200, blank=True, help_text="Name of the actor's token.")
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        db_table = "datasets_part"
        ordering = ["episodes_so_far"]
        constraints = [
            models.UniqueConstraint(
                fields=["dataset", "sha256"], condition=models.Q(withdrawal=None), name="one_part_per_file"
            )
        ]

    def __str__(self) -> str:
        return self.key


class Episode(models.Model):
    part = models.ForeignKey(DatasetPart, models.CASCADE, related_name="episodes")
    length = models.PositiveIntegerField()
    total_reward = models.FloatField()
    policy_sha256 = models.CharField(max_length=64, blank=True)
    evaluation = models.BooleanField(help_text="Evaluation episode: played with no noise.")
    digest = models.CharField(
        max_length=32,
        blank=True,
        db_default="",
        db_index=True,
        help_text="Equal for a copy. Empty from 0.2.0.",
    )

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"episode of {self.length} steps"
