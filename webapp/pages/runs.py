"""The list of runs, and a run's own page."""

from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from rlcore.spec.derive import Extension
from rlcore.spec.experiment import ExperimentSpec
from rlcore.spec.fields import validate
from rlcore.spec.text import to_yaml
from webapp.api.schemas import RunChange
from webapp.fleet import queue
from webapp.pages.actions import back, perform
from webapp.pages.fields import plain_number
from webapp.runs import lifecycle, listing, retention
from webapp.runs.models import Run, State

RUNS_PER_PAGE = 50
ROWS_SHOWN = 200


def with_places(runs: list[Run]) -> list[tuple[Run, int | None]]:
    places = queue.places() if any(run.state == State.QUEUED for run in runs) else {}
    return [(run, places.get(run.id)) for run in runs]


def spec_yaml(spec: dict[str, Any]) -> str:
    # PostgreSQL does not keep the order of keys.
    ordered = {name: spec[name] for name in ExperimentSpec.model_fields if name in spec}
    return to_yaml(ordered | {"params": dict(sorted(spec["params"].items()))})


def chart_setup(runs: list[Run], stream_url: str, every_metric: bool) -> dict[str, Any]:
    return {
        "runs": [{"id": run.id, "seed": run.seed} for run in runs],
        "unit": runs[0].step_unit,
        "stream": stream_url,
        "everyMetric": every_metric,
    }


@require_safe
def run_list(request: HttpRequest) -> HttpResponse:
    state = request.GET.get("state")
    order: listing.Order = "return" if request.GET.get("order") == "return" else "newest"
    page = Paginator(listing.runs(order, state=state), RUNS_PER_PAGE).get_page(request.GET.get("page"))
    counts = dict(Run.objects.values_list("state").annotate(Count("pk")))
    context = {
        "page": page,
        "rows": with_places(list(page)),
        "state": state,
        "order": order,
        "counts": [(name, counts.get(name, 0)) for name in State.values if name in counts or name == state],
        "total": sum(counts.values()),
    }
    return render(request, "runs.html", context)


@require_safe
def run_page(request: HttpRequest, run_id: str) -> HttpResponse:
    run = get_object_or_404(listing.runs(), pk=run_id)
    snapshots = list(run.snapshots.defer("plan", "runtime", "counts").reverse())
    context = {
        "run": run,
        "place": with_places([run])[0][1],
        "spec": spec_yaml(run.spec),
        "events": run.events.reverse()[:ROWS_SHOWN],
        "snapshots": snapshots[:ROWS_SHOWN],
        "snapshot_count": len(snapshots),
        "snapshot_bytes": sum(snapshot.size for snapshot in snapshots),
        "best": retention.best(snapshots),
        "doubled": 2 * run.steps,
        "charts": chart_setup([run], reverse("api:stream_run", args=[run.id]), every_metric=True),
    }
    return render(request, "run.html", context)


@require_POST
def act(request: HttpRequest, run_id: str, action: str) -> HttpResponse:
    user, typed = (
        request.user,
        {name: plain_number(request.POST.get(name, "")) for name in ("steps", "priority")},
    )
    actions = {
        "pause": lambda: lifecycle.pause(run_id, user),
        "cancel": lambda: lifecycle.cancel(run_id, user),
        "resume": lambda: lifecycle.resume(run_id, user),
        "extend": lambda: lifecycle.resume(
            run_id, user, validate(Extension, {"steps": typed["steps"]}).steps
        ),
        "priority": lambda: lifecycle.set_priority(
            run_id, user, validate(RunChange, {"priority": typed["priority"]}).priority
        ),
        "delete": lambda: retention.delete_run(run_id),
    }
    if perform(request, actions, action) and action == "delete":
        messages.success(request, "The run is deleted.")
        return redirect("runs")
    return back(request, reverse("run", args=[run_id]))
