"""The table of all runs, and what it does to many at once."""

from typing import Any

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.http import require_POST, require_safe

from rlcore.core.errors import SpecError, spec_error
from rlcore.core.fields import validate
from webapp.core.errors import Conflict
from webapp.http.authentication import user_of
from webapp.jobs.models import State
from webapp.metrics import names
from webapp.pages import table
from webapp.pages.actions import back, refuse
from webapp.pages.bulk_actions import DONE, apply_to_each, report
from webapp.pages.fields import split_tags
from webapp.pages.queries import parse_query
from webapp.projects import access
from webapp.runs import corrections, filters, labels, lifecycle, listing, trash
from webapp.runs.models import Run
from webapp.runs.selection import Selection

_ALWAYS_SHOWN = ("created", "name", "experiment", "seed", "state", "return")


@require_safe
def run_list(request: HttpRequest) -> HttpResponse:
    q, order = request.GET.get("q", ""), request.GET.get("order", "").strip() or listing.NEWEST
    state = request.GET.get("state") if request.GET.get("state") in State.values else None
    user = user_of(request)
    context: dict[str, Any] = {
        "q": q,
        "order": order,
        "state": state,
        "any_runs": Run.objects.filter(access.within(user, "experiment__project")).exists(),
        "in_trash": trash.contents(user).count(),
        "known_keys": ["created", *(key for key in filters.known_keys(user) if key != "tag")],
    }
    try:
        context |= _table_context(request, q, order, state)
    except SpecError as error:
        context["error"] = error.problems[0].message
    return render(request, "runs.html", context)


def _table_context(request: HttpRequest, q: str, order: str, state: str | None) -> dict[str, Any]:
    user = user_of(request)
    has_archived = access.projects(user).filter(archived=True).exists()
    if hides_archived := has_archived and not filters.chooses_projects(q):
        q = f"{q} archived:no".strip()
    runs, number = listing.runs(user, order, q, state=state), request.GET.get("page")
    if request.GET.get("group") == "none":
        shown = table.flat(runs, number)
    else:
        shown = table.grouped(runs, number, order, listing.is_by_result(user, order))
    counts = listing.count_states(listing.runs(user, q=q)) if state else shown.states
    key = order.removeprefix("-")
    return {
        "table": shown,
        "hides_archived": hides_archived,
        "scope": f"{q} state:{state}".strip() if state else q,
        "sorted_by": None
        if key in (*_ALWAYS_SHOWN, *shown.keys, *[names.EVAL_SUCCESS] * shown.has_success)
        else key,
        "counts": [(name, counts[name]) for name in State.values if name in counts or name == state],
        "total": counts.total(),
    }


@require_POST
def act(request: HttpRequest, action: str) -> HttpResponse:
    """Applies an action to each chosen run whose state allows it, and says why the others were left."""
    if action not in DONE:
        raise Http404
    user, moment = user_of(request), timezone.now()
    try:
        selection = parse_query(Selection, request.POST)
        if not (selection.runs or selection.experiments or selection.all):
            raise spec_error("", "Choose some runs first.")
        tags = _tags(request) if action in ("tag", "untag") else ()
        chosen = list(selection.queryset(user).defer("plan"))
        positions = {run.id: position for position, run in enumerate(chosen)}
        change = {
            "correct": lambda run_id: _correct(request, run_id, positions[run_id]),
            "pause": lambda run_id: lifecycle.pause(run_id, request.user),
            "resume": lambda run_id: lifecycle.resume(run_id, request.user),
            "cancel": lambda run_id: lifecycle.cancel(run_id, request.user),
            "tag": lambda run_id: labels.add_tags(run_id, tags),
            "untag": lambda run_id: labels.remove_tags(run_id, tags),
            "delete": lambda run_id: trash.delete(run_id, request.user, moment),
        }[action]
        if action == "correct":
            parse_query(corrections.Correction, request.POST)
        done, reasons = apply_to_each(user, chosen, change)
    except SpecError as error:
        refuse(request, error)
        return back(request, "runs")
    report(request, action, done, reasons, moment)
    return back(request, "runs")


def _tags(request: HttpRequest) -> tuple[str, ...]:
    if not (tags := validate(labels.RunLabels, {"tags": split_tags(request.POST.get("tags", ""))}).tags):
        raise spec_error("tags", "Type a tag first.")
    return tags


def _correct(request: HttpRequest, run_id: str, position: int) -> None:
    typed = parse_query(corrections.Correction, request.POST)
    numbered = typed if typed.seed is None else typed.model_copy(update={"seed": typed.seed + position})
    if not corrections.correct(user_of(request), run_id, numbered):
        raise Conflict("Nothing that was typed differs.")
