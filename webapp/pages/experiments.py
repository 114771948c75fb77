"""An experiment's page: all its seeds together."""

from collections import Counter
from typing import Any

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from rlcore.core.fields import validate
from webapp.analysis import groups
from webapp.exchange.reproduction import record
from webapp.http.authentication import user_of
from webapp.jobs.models import ACTIVE, State
from webapp.pages import table
from webapp.pages.actions import back, perform
from webapp.pages.bulk_actions import report
from webapp.pages.charts import chart_layout
from webapp.pages.queries import shows_spec_errors
from webapp.pages.runs import spec_yaml
from webapp.pages.tasks import metrics_by_task
from webapp.runs import bulk, labels
from webapp.runs.models import Experiment, Kind, Run
from webapp.runs.selection import MAX_COMPARED, Selection

RESUMABLE = (State.PAUSED, State.FAILED)
SEEDS_DRAWN_SINGLY = 10


@require_safe
@shows_spec_errors
def experiment_page(request: HttpRequest, experiment_id: str) -> HttpResponse:
    experiment = get_object_or_404(Experiment.objects.visible(), pk=experiment_id)
    selection = Selection(experiments=experiment.id)
    all_runs = selection.queryset(user_of(request))
    runs = list(all_runs[:MAX_COMPARED])
    managed = [run for run in runs if not run.external]
    states = set(experiment.runs.exclude(kind=Kind.EXTERNAL).values_list("state", flat=True).distinct())
    stream = reverse("api:stream_experiment", args=[experiment.id])
    shown = table.flat(all_runs, request.GET.get("page"))
    context: dict[str, Any] = {
        "experiment": experiment,
        "chosen": f"experiments={experiment.id}",
        "table": shown,
        "most_compared": MAX_COMPARED,
        "any_active": not states.isdisjoint(ACTIVE),
        "any_stopped": not states.isdisjoint(RESUMABLE),
        "not_reproducible": record.refusal(experiment, runs),
        "spec": spec_yaml(_present_spec(experiment, managed)),
    }
    if shown.total <= MAX_COMPARED:
        show = "both" if len(runs) <= SEEDS_DRAWN_SINGLY else "groups"
        context |= {
            "caveats": groups.caveats(runs, groups.distinct_seeds(runs)),
            "tasks": metrics_by_task(runs),
            "chart_layout": chart_layout(runs, selection, stream, show),
        }
    return render(request, "experiment.html", context)


def _present_spec(experiment: Experiment, runs: list[Run]) -> dict[str, Any]:
    """With what has been changed since its launch, where all its runs agree."""
    now = {key: {getattr(run, key) for run in runs} for key in ("steps", "priority")}
    agreed = {key: values.pop() for key, values in now.items() if len(values) == 1}
    return dict(experiment.spec) | {"name": experiment.name, "project": experiment.project.name} | agreed


@require_POST
def edit(request: HttpRequest, experiment_id: str) -> HttpResponse:
    def change() -> None:
        typed = {name: request.POST.get(name) for name in ("name", "notes")}
        labels.change_experiment(experiment_id, validate(labels.ExperimentLabels, typed))

    perform(request, {"edit": change}, "edit")
    return back(request, reverse("experiment", args=[experiment_id]))


@require_POST
def act(request: HttpRequest, experiment_id: str, action: str) -> HttpResponse:
    """Applies an action to each run whose state allows it."""
    experiment = get_object_or_404(Experiment.objects.visible(), pk=experiment_id)
    if action not in ("pause", "cancel", "resume"):
        raise Http404
    runs = experiment.runs.all()
    # A seed that someone cancelled stays so, unless it is resumed by itself.
    cancelled = runs.filter(state=State.CANCELLED).count() if action == "resume" else 0
    chosen = runs.filter(
        state__in=RESUMABLE if action == "resume" else (*ACTIVE, *[State.PAUSED] * (action == "cancel"))
    )
    started = bulk.start(user_of(request), action, chosen)
    started.reasons += Counter({"A cancelled run is resumed from its own page.": cancelled})
    if not (started.total or started.reasons):
        started.reasons[f"None of its runs is in a state to {action}."] = runs.count()
    report(request, started)
    return back(request, experiment.get_absolute_url())
