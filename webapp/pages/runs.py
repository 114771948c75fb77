"""A run's own page."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_POST, require_safe

from rlcore.core.fields import validate
from rlcore.planning.forks import Extension
from rlcore.spec.text import to_yaml
from webapp.analysis.anomalies import detect_anomalies
from webapp.api.schemas import RunChange
from webapp.http.authentication import user_of
from webapp.jobs.models import State
from webapp.metrics import series
from webapp.metrics.names import EPISODE_RETURN, EVAL_RETURN
from webapp.pages.actions import back, perform
from webapp.pages.bulk_actions import offer_undo
from webapp.pages.charts import chart_layout
from webapp.pages.fields import plain_number, split_tags
from webapp.pages.files import files_context
from webapp.pages.launch_form import KEY_ORDER
from webapp.pages.playbacks import played
from webapp.pages.policies import dataset_names
from webapp.pages.queries import parse_query
from webapp.pages.tasks import metrics_by_task
from webapp.projects import access
from webapp.runs import corrections, labels, lifecycle, listing, retention, returns, trash
from webapp.runs.models import Kind, Run, Snapshot
from webapp.runs.selection import Selection
from webapp.scheduler import queue

ROWS_SHOWN = 200


def spec_yaml(spec: dict[str, Any]) -> str:
    # PostgreSQL does not keep the order of keys.
    ordered = {name: spec[name] for name in KEY_ORDER if name in spec}
    return to_yaml(ordered | ({"params": dict(sorted(spec["params"].items()))} if "params" in spec else {}))


@require_safe
def run_page(request: HttpRequest, run_id: str) -> HttpResponse:
    run = get_object_or_404(listing.runs(user_of(request)), pk=run_id)
    snapshots = list(run.snapshots.defer("plan", "runtime", "counts").reverse())
    warnings = [
        (
            anomaly,
            next(
                (snapshot for snapshot in snapshots if snapshot.step <= (anomaly.healthy_until or -1)), None
            ),
        )
        for anomaly in detect_anomalies(run)
    ]
    context = {
        "run": run,
        "start": Snapshot.objects.filter(
            access.within(user_of(request)), pk=run.experiment.start_id or ""
        ).first(),
        "tags": [tag.name for tag in run.tags.all()],
        "place": queue.places_of([run]).get(run.id),
        "spec": spec_yaml(run.present_spec),
        "events": run.events.reverse()[:ROWS_SHOWN],
        "warnings": warnings,
        "snapshots": snapshots[:ROWS_SHOWN],
        "snapshot_count": len(snapshots),
        "snapshot_bytes": sum(snapshot.size for snapshot in snapshots),
        "success": listing.success_rates([run.id]).get(run.id),
        "best": retention.best(snapshots),
        "tasks": metrics_by_task([run]),
        "datasets": dataset_names(run.project),
        "can_extend": bool(snapshots and snapshots[0].step == run.step) or run.state != State.SUCCEEDED,
        "doubled": 2 * (run.steps or 0),
        "chart_layout": chart_layout(
            [run], Selection(runs=run.id), reverse("api:stream_run", args=[run.id]), "seeds"
        ),
    }
    if run.kind != Kind.TRAIN:
        context |= files_context(run, request.GET.get("files")) | _return_context(run)
    return render(request, "run.html", context | played(run.playbacks.all()))


def _return_context(run: Run) -> dict[str, Any]:
    logged = [
        name for name, count in series.counts(run.id).items() if count and not name.startswith("system/")
    ]
    picks = returns.picks_of({run.experiment.project_id})[run.experiment.project_id]
    has_return = any(returns.source_among(ours, set(logged), picks) for ours in (EPISODE_RETURN, EVAL_RETURN))
    return {"metric_names": logged, "lacks_return": logged and not has_return}


@require_POST
def act(request: HttpRequest, run_id: str, action: str) -> HttpResponse:
    user, moment = request.user, timezone.now()
    typed = {name: plain_number(request.POST.get(name, "")) for name in ("steps", "priority")}
    actions = {
        "pause": lambda: lifecycle.pause(run_id, user),
        "cancel": lambda: lifecycle.cancel(run_id, user),
        "resume": lambda: lifecycle.resume(run_id, user),
        "extend": lambda: lifecycle.resume(
            run_id, user, validate(Extension, {"steps": typed["steps"]}).steps
        ),
        "priority": lambda: lifecycle.set_priority(
            run_id, user, validate(RunChange, {"priority": typed["priority"]}).priority or 0
        ),
        "edit": lambda: labels.change_run(run_id, _typed_labels(request, Run.objects.get(pk=run_id))),
        "correct": lambda: " ".join(
            corrections.correct(user_of(request), run_id, parse_query(corrections.Correction, request.POST))
        ),
        "delete": lambda: trash.delete(run_id, user, moment),
    }
    if perform(request, actions, action) and action == "delete":
        offer_undo(request, 1, moment)
        return redirect("runs")
    return back(request, reverse("run", args=[run_id]))


def _typed_labels(request: HttpRequest, run: Run) -> labels.RunLabels:
    typed = request.POST.get("tags", "")
    # A tag from the API may hold a comma or a line break, which the field cannot give back.
    shown = ", ".join(tag.name for tag in run.tags.all())
    tags = None if typed.split() == shown.replace("\n", "").split() else split_tags(typed)
    return validate(
        labels.RunLabels, {name: request.POST.get(name) for name in ("name", "notes")} | {"tags": tags}
    )
