"""The table of all runs, and what it does to many at once."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from django.contrib import messages
from django.core.exceptions import ObjectDoesNotExist
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.template.defaultfilters import pluralize
from django.utils import timezone
from django.views.decorators.http import require_POST, require_safe

from rlcore.core.errors import SpecError, spec_error
from rlcore.core.fields import validate
from webapp.accounts.models import Role, User
from webapp.audit import audit_log
from webapp.core.errors import Conflict
from webapp.http.authentication import user_of
from webapp.jobs.models import State
from webapp.metrics import names
from webapp.pages import table
from webapp.pages.actions import back, refuse
from webapp.pages.fields import split_tags
from webapp.pages.queries import parse_query
from webapp.pages.trash import offer_undo
from webapp.projects import access
from webapp.runs import corrections, filters, labels, lifecycle, listing, trash
from webapp.runs.models import Run
from webapp.runs.selection import Selection

REASONS_SHOWN = 3
_ALWAYS_SHOWN = ("created", "name", "experiment", "seed", "state", "return")
_DONE = {
    "pause": "Paused",
    "resume": "Resumed",
    "cancel": "Cancelled",
    "tag": "Tagged",
    "untag": "Untagged",
    "delete": "Deleted",
    "correct": "Corrected",
}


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
    runs, number = listing.runs(user, order, q, state=state), request.GET.get("page")
    if request.GET.get("group") == "none":
        shown = table.flat(runs, number)
    else:
        shown = table.grouped(runs, number, order, listing.is_by_result(user, order))
    counts = listing.count_states(listing.runs(user, q=q)) if state else shown.states
    key = order.removeprefix("-")
    return {
        "table": shown,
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
    if action not in _DONE:
        raise Http404
    user, moment = user_of(request), timezone.now()
    try:
        selection = parse_query(Selection, request.POST)
        if not (selection.runs or selection.experiments or request.POST.get("all")):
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
        # Queued runs first, so that none takes the slot of one that stops.
        done, reasons = _apply_to_each(user, sorted(chosen, key=lambda run: run.state), change)
    except SpecError as error:
        refuse(request, error)
        return back(request, "runs")
    audit_log.set_action(f"{action} runs")
    if not done:
        audit_log.mark_refused()
    elif action == "delete":
        offer_undo(request, done, moment)
    else:
        messages.success(request, f"{_DONE[action]} {done:,} run{pluralize(done)}.")
    for reason, count in reasons.most_common(REASONS_SHOWN):
        messages.warning(request, f"{count:,} left as {pluralize(count, 'it was,they were')}. {reason}")
    return back(request, "runs")


def _tags(request: HttpRequest) -> tuple[str, ...]:
    if not (tags := validate(labels.RunLabels, {"tags": split_tags(request.POST.get("tags", ""))}).tags):
        raise spec_error("", "Type a tag first.")
    return tags


def _correct(request: HttpRequest, run_id: str, position: int) -> None:
    typed = parse_query(corrections.Correction, request.POST)
    numbered = typed if typed.seed is None else typed.model_copy(update={"seed": typed.seed + position})
    if not corrections.correct(user_of(request), run_id, numbered):
        raise Conflict("Nothing that was typed differs.")


def _apply_to_each(user: User, runs: list[Run], change: Callable[[str], None]) -> tuple[int, Counter[str]]:
    reasons, allowed = Counter[str](), set(access.projects(user, Role.MEMBER))
    for run in runs:
        try:
            if run.project not in allowed:
                raise Conflict(f"You are only a viewer in {run.project}.")
            change(run.id)
            audit_log.add_subject(run.project, run)
        except (Conflict, SpecError) as error:
            reasons[str(error)] += 1
        except ObjectDoesNotExist:
            reasons["The run has just been deleted."] += 1
    return len(runs) - reasons.total(), reasons
