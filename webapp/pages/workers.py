"""The fleet's page: each worker's devices and runs, and the queue."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from webapp.fleet import overview
from webapp.fleet.inventory import GpuUsage, Inventory, Usage
from webapp.pages.actions import perform

QUEUE_SHOWN = 100


@require_safe
def workers_page(request: HttpRequest) -> HttpResponse:
    queued, length = overview.queued(0, QUEUE_SHOWN)
    context = {"cards": [_card(worker) for worker in overview.workers()], "queued": queued, "length": length}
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
    return {"worker": worker, "inventory": inventory, "usage": usage, "gpus": gpus, "on_cpu": on_cpu}


@require_POST
def act(request: HttpRequest, worker_id: str, action: str) -> HttpResponse:
    actions = {
        "drain": lambda: overview.set_draining(worker_id, True),
        "undrain": lambda: overview.set_draining(worker_id, False),
    }
    perform(request, actions, action)
    return redirect("workers")
