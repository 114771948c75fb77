from typing import Annotated, Any

from django.http import HttpRequest
from ninja import Query, Router, Status

from rlcore.spec.derive import Extension
from rlcore.spec.fields import validate
from webapp.api import openapi
from webapp.api.bodies import read_body
from webapp.api.schemas import EventOut, LogOut, Page, RunChange, RunOut, Window
from webapp.runs import lifecycle, listing, retention
from webapp.runs.models import Run, State

router = Router(tags=["runs"])


@router.get("/runs", response=Page[RunOut])
def list_runs(
    request: HttpRequest,
    window: Query[Window],
    state: State | None = None,
    experiment: str | None = None,
    project: str | None = None,
    order: listing.Order = "newest",
) -> Any:
    page = window.of(listing.runs(order, state=state, experiment=experiment, project=project))
    return page | {"items": RunOut.all_of(page["items"])}


@router.get("/runs/{run_id}", response=RunOut)
def get_run(request: HttpRequest, run_id: str) -> Any:
    return RunOut.all_of([listing.runs().get(pk=run_id)])[0]


@router.post("/runs/{run_id}/pause", response=RunOut)
def pause_run(request: HttpRequest, run_id: str) -> Any:
    """A running run saves a snapshot first, so it is `paused` a moment after the reply."""
    lifecycle.pause(run_id, request.user)
    return get_run(request, run_id)


@router.post("/runs/{run_id}/cancel", response=RunOut)
def cancel_run(request: HttpRequest, run_id: str) -> Any:
    """It saves a snapshot first, and can still be resumed."""
    lifecycle.cancel(run_id, request.user)
    return get_run(request, run_id)


@router.post(
    "/runs/{run_id}/resume", response=RunOut, openapi_extra=openapi.body(Extension, {"steps": 200_000}, False)
)
def resume_run(request: HttpRequest, run_id: str) -> Any:
    """Carries on from the newest whole snapshot. A run that succeeded needs a larger `steps`."""
    lifecycle.resume(run_id, request.user, validate(Extension, read_body(request)).steps)
    return get_run(request, run_id)


@router.patch("/runs/{run_id}", response=RunOut, openapi_extra=openapi.body(RunChange, {"priority": 10}))
def change_run(request: HttpRequest, run_id: str) -> Any:
    lifecycle.set_priority(run_id, request.user, validate(RunChange, read_body(request)).priority)
    return get_run(request, run_id)


@router.delete("/runs/{run_id}", response={204: None})
def delete_run(request: HttpRequest, run_id: str) -> Any:
    """Removes its curves, log and snapshots for good. Its forks keep what they need."""
    retention.delete_run(run_id)
    return Status(204, None)


@router.get("/runs/{run_id}/events", response=Page[EventOut])
def list_events(request: HttpRequest, run_id: str, window: Query[Window]) -> Any:
    return window.of(Run.objects.get(pk=run_id).events.all())


@router.get("/runs/{run_id}/log", response=LogOut)
def read_log(
    request: HttpRequest, run_id: str, after: Annotated[int | None, Query(ge=0, lt=2**63)] = None
) -> Any:
    """The trainer's output. With no `after` it is the end; from 0, follow `cursor` to read it all."""
    text, cursor = listing.log_after(Run.objects.get(pk=run_id).id, after)
    return {"text": text, "cursor": cursor}
