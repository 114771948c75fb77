from typing import Any

from django.http import HttpRequest
from ninja import Query, Router, Status

from rlcore.core.fields import validate
from webapp.api import openapi
from webapp.api.bodies import read_body
from webapp.api.idempotency import IdempotencyKey, once
from webapp.api.schemas import Page, Pagination
from webapp.http.authentication import user_of
from webapp.projects import access
from webapp.runs import launch
from webapp.sweeps import control, preflight
from webapp.sweeps.control import Confirmation, SweepChange, SweepExtension
from webapp.sweeps.models import Sweep
from webapp.sweeps.report import SweepBrief, SweepOut, briefs, report
from webapp.sweeps.spec import SweepSize, SweepSpec

router = Router(tags=["sweeps"])

SPEC = openapi.body(SweepSpec, launch.EXAMPLE | {"sweep": {"space": {"gamma": [0.9, 0.99]}}})


@router.post("/sweeps", response={201: SweepOut}, openapi_extra=SPEC)
def create_sweep(request: HttpRequest, key: IdempotencyKey = "") -> Any:
    return Status(201, report(control.create(user_of(request), read_body(request), key)))


@router.post("/sweeps/check", response=SweepSize, openapi_extra=SPEC)
def check_sweep(request: HttpRequest) -> Any:
    """Validates a sweep and gives its size. It launches nothing."""
    return preflight.check(user_of(request), read_body(request)).size


@router.get("/sweeps", response=Page[SweepBrief])
def list_sweeps(request: HttpRequest, pagination: Query[Pagination]) -> Any:
    page = pagination.of(
        Sweep.objects.filter(access.within(user_of(request))).select_related("owner").order_by("-created")
    )
    return page | {"items": briefs(page["items"])}


@router.get("/sweeps/{sweep_id}", response=SweepOut)
def get_sweep(request: HttpRequest, sweep_id: str) -> Any:
    return report(Sweep.objects.get(pk=sweep_id))


@router.patch(
    "/sweeps/{sweep_id}", response=SweepOut, openapi_extra=openapi.body(SweepChange, {"concurrency": 2})
)
def change_sweep(request: HttpRequest, sweep_id: str) -> Any:
    control.change(sweep_id, validate(SweepChange, read_body(request)))
    return get_sweep(request, sweep_id)


@router.delete("/sweeps/{sweep_id}", response={204: None})
def delete_sweep(request: HttpRequest, sweep_id: str, key: IdempotencyKey = "") -> Any:
    """Deletes the sweep. Its runs stay, as ordinary experiments."""
    once(request, key, lambda: control.delete(sweep_id))
    return Status(204, None)


@router.post("/sweeps/{sweep_id}/pause", response=SweepOut)
def pause_sweep(request: HttpRequest, sweep_id: str, key: IdempotencyKey = "") -> Any:
    """Pauses the sweep, with the runs of its running trials."""
    once(request, key, lambda: control.pause(sweep_id, request.user))
    return get_sweep(request, sweep_id)


@router.post("/sweeps/{sweep_id}/resume", response=SweepOut)
def resume_sweep(request: HttpRequest, sweep_id: str, key: IdempotencyKey = "") -> Any:
    once(request, key, lambda: control.resume(sweep_id, user_of(request)))
    return get_sweep(request, sweep_id)


@router.post(
    "/sweeps/{sweep_id}/extend", response=SweepOut, openapi_extra=openapi.body(SweepExtension, {"trials": 40})
)
def extend_sweep(request: HttpRequest, sweep_id: str, key: IdempotencyKey = "") -> Any:
    body = validate(SweepExtension, read_body(request))
    once(request, key, lambda: control.extend(sweep_id, user_of(request), body))
    return get_sweep(request, sweep_id)


@router.post(
    "/sweeps/{sweep_id}/confirm",
    response=SweepOut,
    openapi_extra=openapi.body(Confirmation, {"seeds": 10}, required=False),
)
def confirm_best(request: HttpRequest, sweep_id: str, key: IdempotencyKey = "") -> Any:
    """Trains the best trial's hyperparameters, or its schedule of them, on fresh seeds."""
    body = validate(Confirmation, read_body(request))
    once(request, key, lambda: control.confirm(sweep_id, user_of(request), body))
    return get_sweep(request, sweep_id)


@router.delete("/sweeps/{sweep_id}/confirmations/{int:number}", response=SweepOut)
def dismiss_confirmation(request: HttpRequest, sweep_id: str, number: int) -> Any:
    """Takes a confirmation that has ended off the sweep. Its runs stay, and its seeds are not used again."""
    control.dismiss_confirmation(sweep_id, number)
    return get_sweep(request, sweep_id)
