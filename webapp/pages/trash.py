"""The trash's page, and undoing a deletion."""

import contextlib
from datetime import datetime

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.template.defaultfilters import pluralize
from django.views.decorators.http import require_POST, require_safe

from webapp.accounts.models import Role
from webapp.audit import audit_log
from webapp.http.authentication import user_of
from webapp.pages.actions import back, perform
from webapp.runs import trash
from webapp.runs.models import Run

RUNS_PER_PAGE = 100


def offer_undo(request: HttpRequest, count: int, moment: datetime) -> None:
    """Shows the Undo button. A deletion is identified by its moment, which all its runs share."""
    text = f"{count:,} run{pluralize(count, ' is,s are')} in the trash, for a week."
    messages.success(request, text, extra_tags=moment.isoformat())


@require_safe
def trash_page(request: HttpRequest) -> HttpResponse:
    page = Paginator(trash.contents(user_of(request)), RUNS_PER_PAGE).get_page(request.GET.get("page"))
    return render(request, "trash.html", {"page": page})


@require_POST
def undo(request: HttpRequest) -> HttpResponse:
    try:
        moment = datetime.fromisoformat(request.POST.get("deleted", ""))
    except ValueError:
        raise Http404 from None
    runs = list(trash.contents(user_of(request), Role.MEMBER).filter(deleted=moment))
    audit_log.set_action("restore runs")
    for run in runs:
        with contextlib.suppress(Run.DoesNotExist):
            trash.restore(run.id, request.user)
            audit_log.add_subject(run.project, run)
    messages.success(request, f"Restored {len(runs):,} run{pluralize(len(runs))}.")
    return back(request, "runs")


@require_POST
def act(request: HttpRequest, run_id: str, action: str) -> HttpResponse:
    actions = {"restore": lambda: trash.restore(run_id, request.user), "purge": lambda: trash.purge(run_id)}
    audit_log.set_action(f"{action} run")
    perform(request, actions, action)
    return back(request, "trash")
