from datetime import datetime
from typing import Any

from django.http import HttpRequest
from ninja import Query, Router, Status
from pydantic import Field

from webapp.api import openapi
from webapp.api.bodies import read_body
from webapp.api.policies import TokenOut
from webapp.api.schemas import FromAttributes, Page, Pagination, RunOut, WorkerOut
from webapp.http.authentication import user_of
from webapp.scheduler import overview
from webapp.workers import tokens

router = Router(tags=["workers"])


@router.get("/workers", response=Page[WorkerOut])
def list_workers(request: HttpRequest, pagination: Query[Pagination]) -> Any:
    """The workers that are online."""
    return pagination.of(overview.workers(user_of(request)))


class WorkerTokenOut(FromAttributes):
    id: int
    name: str
    projects: list[str] | None = Field(description="Projects whose jobs its workers get. Null for all.")
    created: datetime


@router.get("/workers/tokens", response=Page[WorkerTokenOut])
def list_worker_tokens(request: HttpRequest, pagination: Query[Pagination]) -> Any:
    """For admins only."""
    return pagination.of(overview.worker_tokens(user_of(request)))


@router.post(
    "/workers/tokens",
    response={201: TokenOut},
    openapi_extra=openapi.body(tokens.WorkerTokenRequest, {"name": "cluster"}),
)
def create_worker_token(request: HttpRequest) -> Any:
    """Makes a token for `rldeck worker --url` and `rldeck slurm`. For admins only."""
    token, secret = overview.make_token(user_of(request), read_body(request))
    return Status(201, {"id": token.pk, "token": secret})


@router.delete("/workers/tokens/{int:token_id}", response={204: None})
def revoke_worker_token(request: HttpRequest, token_id: int) -> Any:
    """Its workers exit, and their runs go on elsewhere from their last snapshots. For admins only."""
    overview.revoke_token(user_of(request), token_id)
    return Status(204, None)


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
