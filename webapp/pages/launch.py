"""The launch page."""

from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_POST

from rlcore.core.errors import SpecError
from rlcore.envs import catalog
from webapp.code import permissions
from webapp.code.models import Code
from webapp.core.errors import Conflict, Pending
from webapp.http.authentication import user_of
from webapp.pages.actions import address, go_on
from webapp.pages.launch_form import LaunchForm
from webapp.pages.launch_sources import first_values
from webapp.projects import access
from webapp.runs import validation
from webapp.runs.launch import EXAMPLE, submit
from webapp.runs.models import Experiment
from webapp.sweeps import control as sweeps

# The preview asks again by itself, so it need not hold a thread for long.
PREVIEW_TIMEOUT_SECONDS = 2
OUT_OF_DATE = "Nothing was launched, as the preview was out of date. Look at it again, and then launch."


def launch(request: HttpRequest) -> HttpResponse:
    if request.method == "POST":
        return go_on(request, lambda: _launched(request), "launch")
    form = LaunchForm(user_of(request), first_values(user_of(request), request.GET), PREVIEW_TIMEOUT_SECONDS)
    context = _context(request, form) | {"environments": list(catalog.offered_envs().items())}
    return render(request, "launch.html", context)


def _launched(request: HttpRequest) -> str:
    # The algorithm that the page has ticked is launched, whatever would be recommended by now.
    sent = request.POST.dict() | {"derived_algorithm": ""}
    form = LaunchForm(user := user_of(request), sent, validation.TIMEOUT_SECONDS)
    if not form.check():
        raise SpecError(*form.problems) if form.problems else Pending(form.pending)
    if request.POST.get("previewed", form.previewed) != form.previewed:
        raise Conflict(OUT_OF_DATE)
    if form.sweep:
        return sweeps.create(user, form.data).get_absolute_url()
    return page_of(submit(user, form.data, given=form.given))


@require_POST
def preview(request: HttpRequest) -> HttpResponse:
    form = LaunchForm(user_of(request), request.POST, PREVIEW_TIMEOUT_SECONDS)
    return render(request, "launch/form.html", _context(request, form))


@require_POST
def example(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    return go_on(
        request,
        lambda: page_of(submit(user, EXAMPLE | {"project": access.default_project(user)})),
        "workspace",
    )


def _context(request: HttpRequest, form: LaunchForm) -> dict[str, Any]:
    if not form.is_blank:
        form.check()
    code = Code.objects.defer("diff").filter(pk=form.fields["code"].value.replace("\0", "")).first()
    route = "api:create_sweep" if form.sweep else "api:create_experiment"
    return {
        "form": form,
        "curl": form.curl(address(request, reverse(route))),
        "may_run_code": permissions.may_run_code(user_of(request)),
        "code": code if code and permissions.may_read(user_of(request), code) else None,
        "max_code_bytes": settings.MAX_CODE_BYTES,
    }


def page_of(experiment: Experiment) -> str:
    first, *others = experiment.runs.all()[:2]
    return (experiment if others else first).get_absolute_url()
