"""An experiment's page: all its seeds together."""

import contextlib

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from webapp.api.metrics import MAX_STREAMED_RUNS
from webapp.pages.runs import chart_setup, spec_yaml, with_places
from webapp.runs import lifecycle, listing
from webapp.runs.errors import Conflict
from webapp.runs.models import Experiment, State

STOPPED = (State.PAUSED, State.FAILED, State.CANCELLED)


@require_safe
def experiment_page(request: HttpRequest, experiment_id: str) -> HttpResponse:
    experiment = get_object_or_404(Experiment, pk=experiment_id)
    runs = list(listing.runs(experiment=experiment.id))
    charted = experiment.runs_in_order()[:MAX_STREAMED_RUNS]
    context = {
        "experiment": experiment,
        "rows": with_places(runs),
        "any_active": any(run.active for run in runs),
        "any_stopped": any(run.state in STOPPED for run in runs),
        "spec": spec_yaml(experiment.spec),
        "charts": chart_setup(
            charted, reverse("api:stream_experiment", args=[experiment.id]), every_metric=False
        ),
    }
    return render(request, "experiment.html", context)


@require_POST
def act(request: HttpRequest, experiment_id: str, action: str) -> HttpResponse:
    """Applies to each run whose state allows it."""
    experiment = get_object_or_404(Experiment, pk=experiment_id)
    change = {"pause": lifecycle.pause, "cancel": lifecycle.cancel, "resume": lifecycle.resume}.get(action)
    if change is None:
        raise Http404
    # Queued runs first, so that none takes the slot of one that stops.
    for run_id in experiment.runs.order_by("state").values_list("id", flat=True):
        with contextlib.suppress(Conflict):
            change(run_id, request.user)
    return redirect(experiment)
