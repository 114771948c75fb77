"""The fleet as users see and steer it."""

from django.db.models import Prefetch

from webapp import broker
from webapp.fleet import queue
from webapp.fleet.models import Worker, WorkerQuerySet
from webapp.runs import listing
from webapp.runs.models import Run, State


def workers() -> WorkerQuerySet:
    """Those online, each with its present runs as `running`."""
    running = listing.runs(state=State.RUNNING)
    return (
        Worker.objects.online()
        .order_by("name", "started")
        .prefetch_related(Prefetch("runs", running, "running"))
    )


def set_draining(worker_id: str, draining: bool) -> Worker:
    Worker.objects.filter(pk=worker_id).update(draining=draining)
    broker.wake_scheduler()
    return workers().get(pk=worker_id)


def queued(offset: int, limit: int) -> tuple[list[Run], int]:
    """A stretch of the queue, and its whole length."""
    order = list(queue.places())
    chosen = order[offset : offset + limit]
    by_id = {run.id: run for run in listing.runs().filter(pk__in=chosen)}
    return [by_id[run_id] for run_id in chosen if run_id in by_id], len(order)
