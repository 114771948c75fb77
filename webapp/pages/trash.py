"""The trash's page, and undoing a deletion."""

from datetime import datetime

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.template.defaultfilters import pluralize
from django.views.decorators.http import require_POST, require_safe

from webapp.audit import audit_log
from webapp.http.authentication import user_of
from webapp.jobs.models import State
from webapp.pages.actions import back, counted, perform
from webapp.projects import access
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
    user = user_of(request)
    runs = list(trash.contents(user).filter(deleted=moment, experiment__project__in=access.changeable(user)))
    audit_log.set_action("restore runs")
    for run in list(runs):
        try:
            trash.restore(run.id, user)
            audit_log.add_subject(run.project, run)
        except Run.DoesNotExist:
            runs.remove(run)
    messages.success(request, _restored(runs))
    return back(request, "runs")


def _restored(runs: list[Run]) -> str:
    text = f"Restored {counted(len(runs), 'run')}."
    if paused := sum(run.state == State.PAUSED for run in runs):
        text += (
            f" {paused:,} {pluralize(paused, 'is,are')} paused, as a run that was queued comes back paused."
        )
    return text


@require_POST
def act(request: HttpRequest, run_id: str, action: str) -> HttpResponse:
    def restore_run() -> str:
        trash.restore(run_id, request.user)
        return _restored([Run.objects.get(pk=run_id)])

    actions = {"restore": restore_run, "purge": lambda: trash.purge(run_id)}
    audit_log.set_action(f"{action} run")
    perform(request, actions, action)
    return back(request, "trash")
