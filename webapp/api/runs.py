from typing import Annotated, Any

from django.http import HttpRequest, HttpResponseBase
from ninja import Query, Router, Status

from rlcore.core.fields import validate
from rlcore.planning.forks import Extension
from rlcore.spec.reproduction import folder_name
from webapp.api import openapi
from webapp.api.bodies import attachment, read_body
from webapp.api.idempotency import IdempotencyKey, once
from webapp.api.schemas import EventOut, LogOut, Page, Pagination, RunChange, RunOut, TrashedOut
from webapp.exchange.reproduction import archive
from webapp.http.authentication import user_of
from webapp.jobs.models import State
from webapp.runs import corrections, external, labels, lifecycle, listing, trash
from webapp.runs.models import Run

router = Router(tags=["runs"])


@router.get("/runs", response=Page[RunOut])
def list_runs(
    request: HttpRequest,
    pagination: Query[Pagination],
    state: State | None = None,
    experiment: str | None = None,
    project: str | None = None,
    q: str = "",
    order: str = listing.NEWEST,
) -> Any:
    """Lists runs.

    `q` is a filter such as `tag:baseline gamma>0.98`, and `order` a key such as `-eval/return`.
    """
    page = pagination.of(
        listing.runs(user_of(request), order, q, state=state, experiment=experiment, project=project)
    )
    return page | {"items": RunOut.all_of(page["items"])}


@router.post(
    "/runs", response={201: RunOut}, openapi_extra=openapi.body(external.ExternalRun, {"name": "sb3-ppo"})
)
def create_run(request: HttpRequest, key: IdempotencyKey = "") -> Any:
    """Creates an `external` run: it trains elsewhere, sends its points here, and is never queued."""
    run = external.create(user_of(request), validate(external.ExternalRun, read_body(request)), key)
    return Status(201, get_run(request, run.id))


@router.post(
    "/runs/{run_id}/finish",
    response=RunOut,
    openapi_extra=openapi.body(external.RunFinish, {"state": "succeeded"}, False),
)
def finish_run(request: HttpRequest, run_id: str) -> Any:
    """Ends an external run."""
    external.finish(run_id, validate(external.RunFinish, read_body(request)), request.user)
    return get_run(request, run_id)


@router.get("/runs/{run_id}", response=RunOut)
def get_run(request: HttpRequest, run_id: str) -> Any:
    return RunOut.all_of([listing.runs(user_of(request)).get(pk=run_id)])[0]


@router.post("/runs/{run_id}/pause", response=RunOut)
def pause_run(request: HttpRequest, run_id: str, key: IdempotencyKey = "") -> Any:
    """Pauses a run. A running one saves a snapshot first, so it is `paused` a moment after the reply."""
    once(request, key, lambda: lifecycle.pause(run_id, request.user))
    return get_run(request, run_id)


@router.post("/runs/{run_id}/cancel", response=RunOut)
def cancel_run(request: HttpRequest, run_id: str, key: IdempotencyKey = "") -> Any:
    """Cancels a run. A running one saves a snapshot first, and can still be resumed."""
    once(request, key, lambda: lifecycle.cancel(run_id, request.user))
    return get_run(request, run_id)


@router.post(
    "/runs/{run_id}/resume", response=RunOut, openapi_extra=openapi.body(Extension, {"steps": 200_000}, False)
)
def resume_run(request: HttpRequest, run_id: str, key: IdempotencyKey = "") -> Any:
    """Resumes from the newest intact snapshot (checkpoint). A run that succeeded needs a larger `steps`."""
    once(
        request,
        key,
        lambda: lifecycle.resume(run_id, request.user, validate(Extension, read_body(request)).steps),
    )
    return get_run(request, run_id)


@router.patch("/runs/{run_id}", response=RunOut, openapi_extra=openapi.body(RunChange, {"priority": 10}))
def change_run(request: HttpRequest, run_id: str) -> Any:
    change = validate(RunChange, read_body(request))
    corrections.correct(user_of(request), run_id, change)
    labels.change_run(run_id, change)
    if change.priority is not None:
        lifecycle.set_priority(run_id, request.user, change.priority)
    return get_run(request, run_id)


@router.delete("/runs/{run_id}", response={204: None})
def delete_run(request: HttpRequest, run_id: str, key: IdempotencyKey = "") -> Any:
    """Puts the run in the trash for a week."""
    once(request, key, lambda: trash.delete(run_id, request.user))
    return Status(204, None)


@router.post("/runs/{run_id}/restore", response=RunOut)
def restore_run(request: HttpRequest, run_id: str, key: IdempotencyKey = "") -> Any:
    once(request, key, lambda: trash.restore(run_id, request.user))
    return get_run(request, run_id)


@router.get("/trash", response=Page[TrashedOut])
def list_trash(request: HttpRequest, pagination: Query[Pagination]) -> Any:
    return pagination.of(trash.contents(user_of(request)))


@router.delete("/trash/{run_id}", response={204: None})
def purge_run(request: HttpRequest, run_id: str, key: IdempotencyKey = "") -> Any:
    """Removes the run's metrics, log and snapshots for good. Its forks keep what they need."""
    once(request, key, lambda: trash.purge(run_id))
    return Status(204, None)


@router.get("/runs/{run_id}/reproduction", openapi_extra=openapi.replies_with("application/zip"))
def reproduce_run(request: HttpRequest, run_id: str) -> HttpResponseBase:
    """A zip of the folder from which `rldeck train` repeats the run: spec, code, packages and inputs."""
    pieces = archive.zipped(user_of(request), Run.objects.get(pk=run_id))
    return attachment(pieces, "application/zip", f"{folder_name(run_id)}.zip")


@router.get("/runs/{run_id}/events", response=Page[EventOut])
def list_events(request: HttpRequest, run_id: str, pagination: Query[Pagination]) -> Any:
    return pagination.of(Run.objects.get(pk=run_id).events.all())


@router.get("/runs/{run_id}/log", response=LogOut)
def read_log(
    request: HttpRequest, run_id: str, after: Annotated[int | None, Query(ge=0, lt=2**63)] = None
) -> Any:
    """The trainer's output. With no `after` it is the end; from 0, follow `cursor` to read it all."""
    text, cursor = listing.log_after(Run.objects.get(pk=run_id).id, after)
    return {"text": text, "cursor": cursor}
