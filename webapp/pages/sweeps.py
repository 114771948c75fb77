"""The list of sweeps, and a sweep's own page."""

from typing import Any

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from rlcore.core.fields import whole_number
from webapp.analysis.estimates import SEEDS_FOR_A_RELIABLE_INTERVAL, SEEDS_FOR_AN_INTERVAL
from webapp.http.authentication import user_of
from webapp.pages.actions import back, counted, perform
from webapp.pages.navigation import in_chosen_project
from webapp.pages.queries import read_form
from webapp.pages.runs import spec_yaml
from webapp.runs import configs
from webapp.runs.models import Run
from webapp.runs.selection import MAX_COMPARED
from webapp.sweeps import control, objective
from webapp.sweeps.models import Sweep, TrialState
from webapp.sweeps.report import TRIALS_FOR_IMPORTANCE, SweepOut, TrialOut, briefs, report

ROWS_SHOWN = 50
TRIALS_COMPARED = 8


@require_safe
def sweep_list(request: HttpRequest) -> HttpResponse:
    newest_first = (
        Sweep.objects.filter(in_chosen_project(request)).select_related("owner").order_by("-created")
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
        "page": (page := Paginator(summary.trials, ROWS_SHOWN).get_page(request.GET.get("page"))),
        "rows": _with_later_runs(list(page)),
        "metrics": objective.logged(sweep),
        "compared": ",".join(compared),
        "across_envs": across_envs,
        "spec": spec_yaml(summary.spec),
        "chart_data": _chart_data(sweep, summary),
        "interval_from": SEEDS_FOR_AN_INTERVAL,
        "fresh_seeds": SEEDS_FOR_A_RELIABLE_INTERVAL,
    }
    return render(request, "sweep.html", context)


def _with_later_runs(shown: list[TrialOut]) -> list[tuple[TrialOut, list[Run]]]:
    """Each trial with those of its runs that a user has resumed outside the sweep."""
    stopped = [trial.experiment for trial in shown if trial.state == TrialState.STOPPED and trial.experiment]
    resumed = list(Run.objects.filter(experiment__in=stopped, pause_at=None).defer("plan").order_by("seed"))
    return [(trial, [run for run in resumed if run.experiment_id == trial.experiment]) for trial in shown]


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

    def edit_sweep() -> str:
        control.change(sweep_id, read_form(control.SweepChange, request.POST))
        return "Saved."

    def extend_sweep() -> str:
        control.extend(sweep_id, user, asked := read_form(control.SweepExtension, request.POST))
        totals = [
            counted(total, noun) for noun, total in (("trial", asked.trials), ("step", asked.steps)) if total
        ]
        return f"Extended to {' and '.join(totals)}."

    def confirm_best() -> str:
        control.confirm(sweep_id, user, asked := read_form(control.Confirmation, request.POST))
        return f"The best will train on {counted(asked.seeds, 'fresh seed')}."

    actions = {
        "pause": lambda: control.pause(sweep_id, user),
        "resume": lambda: control.resume(sweep_id, user),
        "edit": edit_sweep,
        "extend": extend_sweep,
        "confirm": confirm_best,
        "dismiss": lambda: control.dismiss_confirmation(
            sweep_id, whole_number(request.POST.get("number"), "number")
        ),
        "delete": lambda: control.delete(sweep_id),
    }
    if perform(request, actions, action) and action == "delete":
        return redirect("sweeps")
    return back(request, reverse("sweep", args=[sweep_id]))
