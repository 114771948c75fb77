"""The Workers page: each worker's devices and runs, and the queue."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from rlcore.core.fields import whole_number
from webapp.http.authentication import user_of
from webapp.pages.actions import address, perform, show_once
from webapp.projects import access
from webapp.scheduler import overview
from webapp.workers.inventory import GpuUsage, Inventory, Usage
from webapp.workers.models import SlurmSubmitter

QUEUE_SHOWN = 100


@require_safe
def workers_page(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    queued, length = overview.queued(user, 0, QUEUE_SHOWN)
    context = {
        "cards": [_card(worker) for worker in overview.workers(user)],
        "queued": list(queued.items()),
        "length": length,
        "submitters": SlurmSubmitter.objects.online(),
        "is_admin": (is_admin := access.in_all_projects(user)),
        "tokens": overview.worker_tokens(user) if is_admin else [],
        "projects": access.projects(user),
        "url": address(request),
        "may_drain": access.may_drain(user),
    }
    return render(request, "workers.html", context)


def _card(worker: Any) -> dict[str, Any]:
    inventory, usage = Inventory.model_validate(worker.inventory), Usage.model_validate(worker.usage)
    gpus = [
        {
            "gpu": gpu,
            "usage": usage.gpus.get(gpu.uuid, GpuUsage()),
            "runs": [run for run in worker.running if run.gpu == gpu.uuid],
        }
        for gpu in inventory.gpus
    ]
    on_cpu = [run for run in worker.running if not run.gpu]
    hidden = worker.busy - len(worker.running)
    return {
        "worker": worker,
        "inventory": inventory,
        "usage": usage,
        "gpus": gpus,
        "on_cpu": on_cpu,
        "hidden": hidden,
    }


@require_POST
def act(request: HttpRequest, worker_id: str, action: str) -> HttpResponse:
    actions = {
        "drain": lambda: overview.set_draining(user_of(request), worker_id, True),
        "undrain": lambda: overview.set_draining(user_of(request), worker_id, False),
    }
    perform(request, actions, action)
    return redirect("workers")


@require_POST
def act_on_tokens(request: HttpRequest, action: str) -> HttpResponse:
    user, typed = user_of(request), request.POST

    def make_token() -> None:
        fields = {"name": typed.get("name"), "projects": typed.getlist("projects") or None}
        token, secret = overview.make_token(user, fields)
        show_once(request, f"The worker token {token}", secret)

    actions = {
        "make": make_token,
        "revoke": lambda: overview.revoke_token(user, whole_number(typed.get("token"), "token")),
    }
    perform(request, actions, action)
    return redirect("workers")
