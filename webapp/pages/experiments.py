"""An experiment's page: all its seeds together."""

import contextlib

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from rlcore.core.fields import validate
from webapp.analysis import groups
from webapp.core.errors import Conflict, Forbidden
from webapp.exchange.reproduction import record
from webapp.http.authentication import user_of
from webapp.jobs.models import State
from webapp.pages import table
from webapp.pages.actions import back, perform, refuse
from webapp.pages.charts import chart_layout
from webapp.pages.queries import shows_spec_errors
from webapp.pages.runs import spec_yaml
from webapp.pages.tasks import metrics_by_task
from webapp.runs import labels, lifecycle
from webapp.runs.models import Experiment
from webapp.runs.selection import Selection

STOPPED = (State.PAUSED, State.FAILED, State.CANCELLED)
SEEDS_DRAWN_SINGLY = 10


@require_safe
@shows_spec_errors
def experiment_page(request: HttpRequest, experiment_id: str) -> HttpResponse:
    experiment = get_object_or_404(Experiment.objects.visible(), pk=experiment_id)
    selection = Selection(experiments=experiment.id)
    runs = selection.compared(user_of(request))
    managed = [run for run in runs if not run.external]
    stream = reverse("api:stream_experiment", args=[experiment.id])
    context = {
        "experiment": experiment,
        "chosen": f"experiments={experiment.id}",
        "table": table.flat(selection.queryset(user_of(request)), request.GET.get("page")),
        "any_active": any(run.active for run in managed),
        "any_stopped": any(run.state in STOPPED for run in managed),
        "caveats": groups.caveats(runs, groups.distinct_seeds(runs)),
        "not_reproducible": record.refusal(experiment, runs),
        "tasks": metrics_by_task(runs),
        "spec": spec_yaml(experiment.spec),
        "chart_layout": chart_layout(
            runs, selection, stream, "both" if len(runs) <= SEEDS_DRAWN_SINGLY else "groups"
        ),
    }
    return render(request, "experiment.html", context)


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
    change = {"pause": lifecycle.pause, "cancel": lifecycle.cancel, "resume": lifecycle.resume}.get(action)
    if change is None:
        raise Http404
    # Queued runs first, so that none takes the slot of one that stops.
    for run_id in experiment.runs.order_by("state").values_list("id", flat=True):
        try:
            with contextlib.suppress(Conflict):
                change(run_id, request.user)
        except Forbidden as error:
            refuse(request, error)
            break
    return back(request, experiment.get_absolute_url())
