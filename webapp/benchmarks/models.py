from django.conf import settings
from django.db import models
from django.urls import reverse

from webapp.core import ids
from webapp.projects.models import Project
from webapp.runs.models import Experiment


class Benchmark(models.Model):
    id = models.CharField(primary_key=True, max_length=ids.LENGTH, default=ids.new_id)
    project = models.ForeignKey(Project, models.PROTECT, related_name="benchmarks")
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="+")
    name = models.CharField(max_length=200)
    seeds = models.JSONField(help_text="Seeds that every cell should have.")
    scoring = models.JSONField(help_text="`Scoring`: how its runs are scored and normalised.")
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["-created"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("benchmark", args=[self.id])


class Cell(models.Model):
    """One variant on one environment. Its runs are an ordinary experiment."""

    benchmark = models.ForeignKey(Benchmark, models.CASCADE, related_name="cells")
    variant = models.CharField(max_length=200)
    env = models.TextField()
    spec = models.JSONField(help_text="With its preset filled in, so that later seeds get the same values.")
    skipped = models.TextField(blank=True, help_text="Reason why the variant cannot run on the environment.")
    experiment = models.OneToOneField(Experiment, models.SET_NULL, null=True, related_name="cell")

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"{self.variant} on {self.env}"
