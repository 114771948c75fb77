"""The list of datasets, and a dataset's own page."""

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Avg
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST, require_safe

from rlcore.core.errors import DatasetError, spec_error
from webapp.datasets import storing, summaries
from webapp.datasets.models import Dataset
from webapp.http.authentication import user_of
from webapp.jobs.models import State
from webapp.pages.actions import back, counted, go_on, perform
from webapp.pages.navigation import in_chosen_project
from webapp.pages.queries import ProjectChoice, read_form, sent_file
from webapp.projects import access
from webapp.publishing.models import Version
from webapp.runs import playbacks
from webapp.runs.models import Snapshot

ROWS_SHOWN = 200
PARTS_PER_PAGE = 20


class Upload(ProjectChoice):
    name: storing.DatasetName


def _upload(request: HttpRequest) -> str:
    user, typed = user_of(request), read_form(Upload, request.POST)
    before = Dataset.objects.filter(name=typed.name).values_list("episode_count", flat=True).first() or 0
    try:
        storing.upload(
            user, storing.target_project(user, typed.name, typed.project), typed.name, sent_file(request)
        )
    except DatasetError as error:
        raise spec_error("file", str(error)) from None
    dataset = Dataset.objects.get(name=typed.name)
    added = dataset.episode_count - before
    messages.success(
        request, f"Added {counted(added, 'episode')}." if added else "It had all those episodes."
    )
    return dataset.get_absolute_url()


def dataset_list(request: HttpRequest) -> HttpResponse:
    if request.method == "POST":
        return go_on(request, lambda: _upload(request), "datasets")
    playing = playbacks.visible().filter(in_chosen_project(request, "snapshot__project"))
    context = {
        "datasets": Dataset.objects.filter(in_chosen_project(request)).select_related("project"),
        "playbacks": playing.exclude(dataset="").exclude(state=State.SUCCEEDED)[:ROWS_SHOWN],
    }
    return render(request, "datasets.html", context)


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
    parts = dataset.parts.select_related("user").annotate(mean=Avg("episodes__total_reward"))
    context = {
        "dataset": dataset,
        "overall": summaries.returns_by(episodes, "part__dataset").get((dataset.pk,)),
        "policies": [
            (sha256, made_by, versions.get(sha256), snapshots.get(sha256), returns)
            for (sha256, made_by), returns in by_policy
        ],
        "contributors": summaries.contributors(episodes)[:ROWS_SHOWN],
        "chart_data": {"histogram": summaries.histogram(episodes)},
        "page": Paginator(parts.order_by("-episodes_so_far"), PARTS_PER_PAGE).get_page(
            request.GET.get("page")
        ),
        "experiments": dataset.experiments.visible().filter(seen).order_by("-created")[:ROWS_SHOWN],
    }
    return render(request, "dataset.html", context)


@require_POST
def act(request: HttpRequest, name: str, action: str) -> HttpResponse:
    def withdraw_part() -> str:
        episodes = storing.withdraw(name, request.POST.get("parts", "").split(","))
        return f"Withdrew {counted(episodes, 'episode')}. Runs that were launched before still have them."

    actions = {"delete": lambda: storing.delete(name), "withdraw": withdraw_part}
    if perform(request, actions, action) and action == "delete":
        return redirect("datasets")
    return back(request, "datasets")
