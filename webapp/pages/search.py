"""What the bar's search box offers: pages, and whatever the reader may see, by name or id."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from django.db.models import Q, QuerySet
from django.http import HttpRequest, JsonResponse
from django.views.decorators.http import require_safe

from webapp.accounts.models import User
from webapp.benchmarks.models import Benchmark
from webapp.datasets.models import Dataset
from webapp.http.authentication import user_of
from webapp.pages.context import permissions
from webapp.projects import access
from webapp.publishing.models import Publication
from webapp.runs.models import Experiment, Run, Snapshot
from webapp.sweeps.models import Sweep
from webapp.workspace.models import SavedView

OF_EACH_KIND = 6
MAX_WORDS = 8


class Place(NamedTuple):
    title: str
    detail: str
    url: str


@require_safe
def search(request: HttpRequest) -> JsonResponse:
    text = request.GET.get("text", "").replace("\0", "").strip()[:200]
    words, bar = text.casefold().split(), permissions(request)["bar"]()
    places = [
        Place(link.title, "page", link.url)
        for links in (*bar.groups.values(), bar.settings)
        for link in links
        if all(word in link.title.casefold() for word in words)
    ]
    places += _things(user_of(request), text) if text else ()
    # Exact names first, then those that begin so.
    places.sort(
        key=lambda place: (
            place.title.casefold() != text.casefold(),
            not place.title.casefold().startswith(text.casefold()),
        )
    )
    return JsonResponse({"places": [place._asdict() for place in places]})


def _things(user: User, text: str) -> Iterator[Place]:
    mine, named = access.within(user), Q(*(Q(name__icontains=word) for word in text.split()[:MAX_WORDS]))
    runs = Run.objects.filter(access.within(user, "experiment__project")).select_related(
        "experiment__project"
    )
    kinds: dict[str, QuerySet[Any]] = {
        "view": SavedView.objects.filter(mine, named),
        "benchmark": Benchmark.objects.filter(mine, named | Q(pk=text)),
        "sweep": Sweep.objects.filter(mine, named | Q(pk=text)),
        "experiment": Experiment.objects.visible().filter(mine, named | Q(pk=text)),
        # Apart, as each has an index of its own.
        "run": by_id if (by_id := runs.filter(pk=text)).exists() else runs.filter(named, name__gt=""),
        "dataset": Dataset.objects.filter(mine, named),
        "policy": Publication.objects.filter(mine, named),
        "snapshot": Snapshot.objects.visible().filter(mine, pk=text),
    }
    for project in access.projects(user).filter(named)[:OF_EACH_KIND]:
        yield Place(project.name, "project", project.get_absolute_url())
    for kind, rows in kinds.items():
        for row in rows.order_by("-created")[:OF_EACH_KIND]:
            env = row.spec.get("env") if kind == "experiment" else ""
            yield Place(
                str(row), kind + f" on {env}" * bool(env) + f" in {row.project}", row.get_absolute_url()
            )
