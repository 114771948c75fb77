"""The trash's page, and undoing a deletion."""

from datetime import datetime

from django.core.paginator import Paginator
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.template.defaultfilters import pluralize
from django.views.decorators.http import require_POST, require_safe

from webapp.audit import audit_log
from webapp.http.authentication import user_of
from webapp.jobs.models import State
from webapp.pages.actions import back, perform
from webapp.pages.bulk_actions import report
from webapp.projects import access
from webapp.runs import bulk, trash
from webapp.runs.models import Run

RUNS_PER_PAGE = 100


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
    runs = trash.contents(user).filter(deleted=moment, experiment__project__in=access.changeable(user))
    paused = runs.filter(state=State.PAUSED).count()
    if runs.exists():
        user.bulk_actions.filter(action="delete", created=moment).delete()
    report(request, bulk.start(user, "restore", runs), _remark(paused))
    return back(request, "runs")


def _remark(paused: int) -> str:
    text = f" {paused:,} {pluralize(paused, 'is,are')} paused, as a run that was queued comes back paused."
    return text if paused else ""


@require_POST
def act(request: HttpRequest, run_id: str, action: str) -> HttpResponse:
    def restore_run() -> str:
        trash.restore(run_id, request.user)
        return f"Restored 1 run.{_remark(Run.objects.filter(pk=run_id, state=State.PAUSED).count())}"

    actions = {"restore": restore_run, "purge": lambda: trash.purge(run_id)}
    audit_log.set_action(f"{action} run")
    perform(request, actions, action)
    return back(request, "trash")
