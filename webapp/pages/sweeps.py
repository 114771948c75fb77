"""The list of sweeps, and a sweep's own page."""

from typing import Any

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from rlcore.core.fields import validate
from webapp.analysis.estimates import SEEDS_FOR_A_RELIABLE_INTERVAL, SEEDS_FOR_AN_INTERVAL
from webapp.http.authentication import user_of
from webapp.pages.actions import back, perform
from webapp.pages.fields import plain_number
from webapp.pages.runs import spec_yaml
from webapp.projects import access
from webapp.runs import configs
from webapp.runs.selection import MAX_COMPARED
from webapp.sweeps import control
from webapp.sweeps.models import Sweep
from webapp.sweeps.report import TRIALS_FOR_IMPORTANCE, SweepOut, briefs, report

ROWS_SHOWN = 50
TRIALS_COMPARED = 8


@require_safe
def sweep_list(request: HttpRequest) -> HttpResponse:
    newest_first = (
        Sweep.objects.filter(access.within(user_of(request))).select_related("owner").order_by("-created")
    )
    page = Paginator(newest_first, ROWS_SHOWN).get_page(request.GET.get("page"))
    return render(request, "sweeps.html", {"page": page, "sweeps": briefs(list(page))})


@require_safe
def sweep_page(request: HttpRequest, sweep_id: str) -> HttpResponse:
    sweep = get_object_or_404(Sweep, pk=sweep_id)
    summary = report(sweep)
    launched = [trial.experiment for trial in summary.trials if trial.experiment]
    across_envs = any(axis.key == "env" for axis in sweep.axes)
    compared = launched[: MAX_COMPARED // len(sweep.seeds) if across_envs else TRIALS_COMPARED]
    context = {
        "sweep": sweep,
        "summary": summary,
        "keys": [axis.key for axis in sweep.axes],
        "page": Paginator(summary.trials, ROWS_SHOWN).get_page(request.GET.get("page")),
        "compared": ",".join(compared),
        "across_envs": across_envs,
        "spec": spec_yaml(summary.spec),
        "chart_data": _chart_data(sweep, summary),
        "interval_from": SEEDS_FOR_AN_INTERVAL,
        "fresh_seeds": SEEDS_FOR_A_RELIABLE_INTERVAL,
    }
    return render(request, "sweep.html", context)


def _chart_data(sweep: Sweep, summary: SweepOut) -> dict[str, Any]:
    axes = [
        {"key": axis.key, "label": configs.short(axis.key)}
        | (axis.range.model_dump() if axis.range else {"choices": list(map(configs.as_text, axis.choices))})
        for axis in sweep.axes
    ]
    trials = [
        trial.model_dump(include={"number", "state", "score", "step", "history", "parent", "start"})
        | {
            "at": [
                trial.values[axis.key] if axis.range else axis.choices.index(trial.values[axis.key])
                for axis in sweep.axes
            ]
        }
        for trial in summary.trials
        if trial.history or trial.state == "failed"
    ]
    return {
        "metric": sweep.search.metric,
        "method": summary.method,
        "axes": axes,
        "trials": trials,
        "leaders": [trial.number for trial in summary.best],
        "importance": [[configs.short(key), share] for key, share in summary.importance.items()],
        "importance_from": TRIALS_FOR_IMPORTANCE,
    }


@require_POST
def act(request: HttpRequest, sweep_id: str, action: str) -> HttpResponse:
    user = user_of(request)

    def typed(*names: str) -> dict[str, str | None]:
        return {name: plain_number(request.POST.get(name, "")) or None for name in names}

    actions = {
        "pause": lambda: control.pause(sweep_id, user),
        "resume": lambda: control.resume(sweep_id, user),
        "edit": lambda: control.change(sweep_id, validate(control.SweepChange, typed("name", "concurrency"))),
        "extend": lambda: control.extend(
            sweep_id, user, validate(control.SweepExtension, typed("trials", "steps"))
        ),
        "confirm": lambda: control.confirm(sweep_id, user, validate(control.Confirmation, typed("seeds"))),
        "delete": lambda: control.delete(sweep_id),
    }
    if perform(request, actions, action) and action == "delete":
        return redirect("sweeps")
    return back(request, reverse("sweep", args=[sweep_id]))
