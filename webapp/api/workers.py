from typing import Any

from django.http import HttpRequest
from ninja import Query, Router

from webapp.api.schemas import Page, Pagination, RunOut, WorkerOut
from webapp.http.authentication import user_of
from webapp.scheduler import overview

router = Router(tags=["workers"])


@router.get("/workers", response=Page[WorkerOut])
def list_workers(request: HttpRequest, pagination: Query[Pagination]) -> Any:
    """The workers that are online."""
    return pagination.of(overview.workers(user_of(request)))


@router.post("/workers/{worker_id}/drain", response=WorkerOut)
def drain_worker(request: HttpRequest, worker_id: str) -> Any:
    """Drains a worker: its runs save and go back to the queue, and it gets no more."""
    return overview.set_draining(user_of(request), worker_id, True)


@router.post("/workers/{worker_id}/undrain", response=WorkerOut)
def undrain_worker(request: HttpRequest, worker_id: str) -> Any:
    return overview.set_draining(user_of(request), worker_id, False)


@router.get("/queue", response=Page[RunOut])
def list_queue(request: HttpRequest, pagination: Query[Pagination]) -> Any:
    """Queued runs, in the order of their turns."""
    runs, count = overview.queued(user_of(request), pagination.offset, pagination.limit)
    return {"items": RunOut.all_of(list(runs)), "count": count}
