"""The launch page."""

import hashlib
import json
from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from rlcore.core.errors import Problem, SpecError
from rlcore.envs import catalog
from webapp.accounts.models import Role
from webapp.code import permissions, storing
from webapp.code.models import Code
from webapp.core.errors import Conflict, Pending
from webapp.http.authentication import user_of
from webapp.pages.actions import address
from webapp.pages.launch_form import LaunchForm, as_typed, linked
from webapp.projects import access
from webapp.runs import listing, validation
from webapp.runs.launch import EXAMPLE, submit
from webapp.runs.models import Experiment, Kind
from webapp.sweeps import control as sweeps

# The preview asks again by itself, so it need not hold a thread for long.
PREVIEW_TIMEOUT_SECONDS = 2


def launch(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    if request.method == "POST":
        form = LaunchForm(user, request.POST, validation.TIMEOUT_SECONDS)
        try:
            if form.check():
                return _launched(request, form.data)
        except (SpecError, Conflict, Pending) as error:
            form.problems.append(Problem("", str(error)))
    else:
        cloned, ours = request.GET.get("clone"), listing.runs(user).exclude(kind=Kind.EXTERNAL)
        typed = as_typed(get_object_or_404(ours, pk=cloned).spec) if cloned else linked(request.GET)
        if not access.projects(user, Role.MEMBER).filter(name=typed.get("project")).exists():
            typed["project"] = request.GET.get("project") or access.default_project(user)
        form = LaunchForm(user, typed, PREVIEW_TIMEOUT_SECONDS)
        if typed.get("command") != "":
            form.check()
    return _page(request, form, 422 if request.method == "POST" else 200)


def _launched(request: HttpRequest, data: dict[str, Any]) -> HttpResponse:
    if "sweep" in data:
        return redirect(sweeps.create(user_of(request), data, form_key(request)))
    return go_to(submit(user_of(request), data, form_key(request)))


def _page(request: HttpRequest, form: LaunchForm, status: int) -> HttpResponse:
    code = Code.objects.defer("diff").filter(pk=form.fields["code"].value.replace("\0", "")).first()
    context = {
        "environments": list(catalog.offered_envs().items()),
        "code": code if code and permissions.may_read(user_of(request), code) else None,
        "max_code_bytes": settings.MAX_CODE_BYTES,
    }
    return render(request, "launch.html", context | _preview_context(request, form), status=status)


@require_POST
def take_code(request: HttpRequest) -> HttpResponse:
    """Gives the form back as it was typed, with the uploaded code, or with none if none came."""
    typed, problems = request.POST.dict() | {"code": ""}, []
    try:
        if "remove" not in typed and (sent := request.FILES.getlist("code_file")):
            typed["code"] = storing.upload(user_of(request), sent[0], storing.CodeOrigin()).sha256
    except SpecError as error:
        problems = list(error.problems)
    form = LaunchForm(user_of(request), typed, PREVIEW_TIMEOUT_SECONDS)
    form.problems += problems
    form.check()
    return _page(request, form, 422 if problems else 200)


@require_POST
def preview(request: HttpRequest) -> HttpResponse:
    form = LaunchForm(user_of(request), request.POST, PREVIEW_TIMEOUT_SECONDS, refit=True)
    form.check()
    return render(request, "launch/update.html", _preview_context(request, form))


@require_POST
def example(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    return go_to(submit(user, EXAMPLE | {"project": access.default_project(user)}, form_key(request)))


def _preview_context(request: HttpRequest, form: LaunchForm) -> dict[str, Any]:
    route = "api:create_sweep" if "sweep" in form.data else "api:create_experiment"
    return {
        "form": form,
        "curl": form.curl(address(request, reverse(route))),
        "may_run_code": permissions.may_run_code(user_of(request)),
    }


def form_key(request: HttpRequest) -> str:
    """The form's idempotency key: a double click launches once, but other values launch anew."""
    if not request.POST.get("key"):
        return ""
    sent = sorted(item for item in request.POST.items() if item[0] != "csrfmiddlewaretoken")
    return "form-" + hashlib.sha256(json.dumps(sent).encode()).hexdigest()


def go_to(experiment: Experiment) -> HttpResponse:
    first, *others = experiment.runs.all()[:2]
    return redirect(experiment if others else first)
