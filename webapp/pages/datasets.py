"""The list of datasets, and a dataset's own page."""

from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST, require_safe

from rlcore.core.errors import DatasetError, SpecError
from rlcore.envs import catalog
from rlcore.envs.recorded import DATASET_ONLY_ENV
from webapp.datasets import storing, summaries
from webapp.datasets.models import Dataset
from webapp.http.authentication import user_of
from webapp.jobs.models import State
from webapp.pages.actions import back, perform
from webapp.pages.queries import ProjectChoice, parse_query
from webapp.projects import access
from webapp.publishing.models import Version
from webapp.runs import playbacks
from webapp.runs.models import Snapshot

ROWS_SHOWN = 200


def dataset_list(request: HttpRequest) -> HttpResponse:
    user, error, name = user_of(request), "", request.POST.get("name", "")
    if request.method == "POST":
        try:
            sent, project = request.FILES.getlist("file")[0], parse_query(ProjectChoice, request.POST).project
            return redirect(
                storing.upload(user, storing.target_project(user, name, project), name, sent).dataset
            )
        except IndexError:
            error = "Choose a zip file first."
        except (DatasetError, SpecError) as refusal:
            error = str(refusal)
    playing = playbacks.visible().filter(access.within(user, "snapshot__project"))
    context = {
        "datasets": Dataset.objects.filter(access.within(user)).select_related("project"),
        "playbacks": playing.exclude(dataset="").exclude(state=State.SUCCEEDED)[:ROWS_SHOWN],
        "error": error,
        "name": name,
    }
    return render(request, "datasets.html", context, status=422 if error else 200)


@require_safe
def dataset_page(request: HttpRequest, name: str) -> HttpResponse:
    dataset = get_object_or_404(Dataset, name=name)
    episodes, seen = summaries.episodes_of(dataset), access.within(user_of(request))
    by_policy = list(summaries.returns_by(episodes, "policy_sha256", "part__made_by").items())[-ROWS_SHOWN:]
    hashes = [sha256 for (sha256, _), _ in by_policy]
    published = Version.objects.filter(access.within(user_of(request), "publication__project"))
    versions = {
        version.sha256: version
        for version in published.filter(sha256__in=hashes).select_related("publication")
    }
    snapshots = dict(Snapshot.objects.visible().filter(seen, sha256__in=hashes).values_list("sha256", "id"))
    env = dataset.env if catalog.is_among(dataset.env or "", catalog.installed_envs()) else DATASET_ONLY_ENV
    context = {
        "dataset": dataset,
        "overall": summaries.returns_by(episodes, "part__dataset").get((dataset.pk,)),
        "policies": [
            (sha256, made_by, versions.get(sha256), snapshots.get(sha256), returns)
            for (sha256, made_by), returns in by_policy
        ],
        "contributors": summaries.contributors(episodes)[:ROWS_SHOWN],
        "chart_data": {"histogram": summaries.histogram(episodes)},
        "launch": urlencode({"algorithm": "bc", "env": env, "dataset": dataset.name}),
        "experiments": dataset.experiments.visible().filter(seen).order_by("-created")[:ROWS_SHOWN],
    }
    return render(request, "dataset.html", context)


@require_POST
def delete(request: HttpRequest, name: str) -> HttpResponse:
    if perform(request, {"delete": lambda: storing.delete(name)}, "delete"):
        return redirect("datasets")
    return back(request, "datasets")
