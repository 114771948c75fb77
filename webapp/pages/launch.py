"""The launch page."""

import hashlib
import json
from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from rlcore import registry
from rlcore.envs import catalog
from webapp.accounts.views import user_of
from webapp.pages.launch_form import LaunchForm, as_typed
from webapp.runs.launch import EXAMPLE, submit
from webapp.runs.models import Experiment, Kind, Run


def launch(request: HttpRequest) -> HttpResponse:
    if request.method == "POST":
        form = LaunchForm(request.POST)
        if form.check():
            return go_to(submit(user_of(request), form.data, form_key(request)))
    else:
        cloned = request.GET.get("clone")
        form = LaunchForm(
            as_typed(get_object_or_404(Run, pk=cloned, kind=Kind.TRAIN).spec) if cloned else request.GET
        )
        form.check()
    environments = [(name, catalog.install_command(spec)) for name, spec in catalog.env_specs().items()]
    summaries = {algorithm.name: algorithm.summary for algorithm in registry.algorithms()}
    context = {"algorithms": summaries, "environments": environments}
    status = 422 if request.method == "POST" else 200
    return render(request, "launch.html", context | _preview_context(request, form), status=status)


@require_POST
def preview(request: HttpRequest) -> HttpResponse:
    form = LaunchForm(request.POST)
    form.check()
    return render(request, "launch/update.html", _preview_context(request, form))


@require_POST
def example(request: HttpRequest) -> HttpResponse:
    return go_to(submit(user_of(request), EXAMPLE, form_key(request)))


def _preview_context(request: HttpRequest, form: LaunchForm) -> dict[str, Any]:
    # Behind a proxy, the request does not know that it came by TLS.
    address = request.build_absolute_uri(settings.PUBLIC_URL + reverse("api:create_experiment"))
    return {"form": form, "curl": form.curl(address)}


def form_key(request: HttpRequest) -> str:
    """A double click launches once, while the same page sent again with other values launches anew."""
    if not request.POST.get("key"):
        return ""
    sent = sorted(item for item in request.POST.items() if item[0] != "csrfmiddlewaretoken")
    return "form-" + hashlib.sha256(json.dumps(sent).encode()).hexdigest()


def go_to(experiment: Experiment) -> HttpResponse:
    first, *others = experiment.runs.all()[:2]
    return redirect(experiment if others else first)
