"""The table of all runs, and what it does to many at once."""

from typing import Any

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_POST, require_safe

from rlcore.core.errors import SpecError, spec_error
from rlcore.core.fields import validate
from webapp.http.authentication import user_of
from webapp.jobs.models import State
from webapp.metrics import names
from webapp.pages import navigation, table
from webapp.pages.actions import back, refuse
from webapp.pages.bulk_actions import report
from webapp.pages.fields import split_tags
from webapp.pages.queries import parse_query
from webapp.projects import access
from webapp.runs import bulk, corrections, filters, labels, listing, trash
from webapp.runs.models import Run
from webapp.runs.selection import Selection

_ACTIONS = ("pause", "resume", "cancel", "tag", "untag", "delete", "correct")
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


def _table_context(request: HttpRequest, typed: str, order: str, state: str | None) -> dict[str, Any]:
    user = user_of(request)
    q = filters.in_scope(user, typed, project := navigation.chosen_project(request))
    runs, number = listing.runs(user, order, q, state=state), request.GET.get("page")
    if request.GET.get("group") == "none":
        shown = table.flat(runs, number)
    else:
        shown = table.grouped(user, runs, number, order)
    counts = listing.count_states(listing.runs(user, q=q)) if state else shown.states
    key = order.removeprefix("-")
    return {
        "table": shown,
        "hides_archived": q != typed and not project,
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
    if action not in _ACTIONS:
        raise Http404
    user = user_of(request)
    try:
        selection = parse_query(Selection, request.POST)
        if not (selection.runs or selection.experiments or selection.all):
            raise spec_error("", "Choose some runs first.")
        report(request, bulk.start(user, action, selection.queryset(user), **_arguments(request, action)))
    except SpecError as error:
        refuse(request, error)
    return back(request, "runs")


def _arguments(request: HttpRequest, action: str) -> dict[str, Any]:
    if action == "correct":
        return parse_query(corrections.Correction, request.POST).model_dump(exclude_unset=True)
    return {"tags": _tags(request)} if action in ("tag", "untag") else {}


def _tags(request: HttpRequest) -> tuple[str, ...]:
    if not (tags := validate(labels.RunLabels, {"tags": split_tags(request.POST.get("tags", ""))}).tags):
        raise spec_error("tags", "Type a tag first.")
    return tags
