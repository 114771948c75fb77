"""The list of published policies, and a name's own page."""

from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST, require_safe

from rlcore.core.errors import DatasetError, spec_error
from rlcore.core.fields import validate, whole_number
from rlcore.envs.recorded import DATASET_ONLY_ENV
from webapp.datasets import summaries
from webapp.datasets.models import Dataset
from webapp.http.authentication import user_of
from webapp.pages.actions import address, go_on, perform, show_once
from webapp.pages.navigation import in_chosen_project
from webapp.pages.queries import read_form
from webapp.projects.models import Project
from webapp.publishing import actor_episodes, tokens, versions
from webapp.publishing.models import Publication, Release

ROWS_SHOWN = 200


@require_safe
def policy_list(request: HttpRequest) -> HttpResponse:
    published = Publication.objects.filter(in_chosen_project(request)).select_related(
        "current", "dataset", "follows__experiment"
    )
    return render(request, "policies.html", {"publications": published})


def dataset_names(project: Project) -> QuerySet[Dataset, str]:
    return Dataset.objects.filter(project=project).values_list("name", flat=True)


@require_POST
def publish(request: HttpRequest) -> HttpResponse:
    def published() -> str:
        asked = read_form(versions.PublishRequest, request.POST)
        # Or actors would fill a dataset only because it is named like the policy.
        if not (asked.dataset or Publication.objects.filter(name=asked.name).exists()):
            raise spec_error("dataset", "Say which dataset its actors fill. A new name makes one.")
        try:
            return versions.publish(user_of(request), asked).get_absolute_url()
        except DatasetError as error:
            raise spec_error("dataset", str(error)) from None

    return go_on(request, published, "policies")


@require_safe
def policy_page(request: HttpRequest, group: str, label: str) -> HttpResponse:
    publication = get_object_or_404(Publication, name=f"{group}/{label}")
    played = actor_episodes.by_version(publication)[-ROWS_SHOWN:]
    context = {
        "publication": publication,
        "played": played[::-1],
        "chart_data": {"versions": [_chart_point(row) for row in played]},
        "contributors": summaries.contributors(actor_episodes.episodes_of(publication))[:ROWS_SHOWN],
        "history": Release.objects.filter(version__publication=publication)
        .select_related("version")
        .reverse()[:ROWS_SHOWN],
        "tokens": publication.tokens.select_related("user"),
        "url": address(request),
        "needs_env": publication.current and publication.current.spec["env"] == DATASET_ONLY_ENV,
    }
    return render(request, "policy.html", context)


def _chart_point(played: actor_episodes.VersionReturns) -> dict[str, Any]:
    kinds = {"evaluation": played.evaluation, "exploring": played.exploring}
    return {"number": played.version.number} | {
        name: returns and returns._asdict() for name, returns in kinds.items()
    }


@require_POST
def act(request: HttpRequest, group: str, label: str, action: str) -> HttpResponse:
    publication, user, typed = (
        get_object_or_404(Publication, name=f"{group}/{label}"),
        user_of(request),
        request.POST,
    )

    def make_token() -> None:
        token, secret = tokens.issue(
            publication, user, validate(tokens.ActorTokenRequest, {"name": typed.get("name")})
        )
        show_once(request, f"The token for {token}", secret)

    actions = {
        "rollback": lambda: versions.roll_back(
            user, publication.name, validate(versions.Rollback, {"version": typed.get("version")})
        ),
        "withdraw": lambda: versions.withdraw(publication.name),
        "token": make_token,
        "revoke": lambda: publication.tokens.filter(pk=whole_number(typed.get("token"), "token")).delete(),
    }
    if perform(request, actions, action) and action == "withdraw":
        return redirect("policies")
    return redirect(publication)
