from typing import Any

from django.http import HttpRequest, HttpResponseBase
from ninja import Query, Router, Status

from rlcore.core.fields import validate
from rlcore.planning.validation import ValidationRequest
from rlcore.spec.experiment import ExperimentSpec
from rlcore.spec.reproduction import folder_name
from webapp.api import openapi
from webapp.api.bodies import attachment, read_body
from webapp.api.idempotency import IdempotencyKey
from webapp.api.schemas import CheckOut, ExperimentOut, Page, Pagination
from webapp.exchange.reproduction import archive
from webapp.http.authentication import user_of
from webapp.projects import access
from webapp.runs import labels, launch, validation
from webapp.runs.models import Experiment

router = Router(tags=["experiments"])


@router.post(
    "/experiments", response={201: ExperimentOut}, openapi_extra=openapi.body(ExperimentSpec, launch.EXAMPLE)
)
def create_experiment(request: HttpRequest, key: IdempotencyKey = "") -> Any:
    """Queues one run for each seed. The body may also be a `ScriptSpec`, and application/yaml or toml."""
    return Status(201, ExperimentOut.of(launch.submit(user_of(request), read_body(request), key)))


@router.post(
    "/experiments/check", response=CheckOut, openapi_extra=openapi.body(ExperimentSpec, launch.EXAMPLE)
)
def check_experiment(request: HttpRequest) -> Any:
    """Resolves a spec and queues nothing. A worker does it where the spec names a user's own code."""
    result = validation.validate_one(
        user_of(request), ValidationRequest(experiment=read_body(request))
    ).raise_for_problems()
    schema = result.algorithm.json_schema if result.algorithm else None
    return dict(result) | {"spec": result.spec, "params_schema": schema}


@router.get("/experiments", response=Page[ExperimentOut])
def list_experiments(request: HttpRequest, pagination: Query[Pagination]) -> Any:
    newest_first = Experiment.objects.visible().filter(access.within(user_of(request))).order_by("-created")
    page = pagination.of(newest_first.select_related("project", "owner").prefetch_related("runs"))
    return page | {"items": [ExperimentOut.of(experiment) for experiment in page["items"]]}


@router.get("/experiments/{experiment_id}", response=ExperimentOut)
def get_experiment(request: HttpRequest, experiment_id: str) -> Any:
    return ExperimentOut.of(Experiment.objects.visible().get(pk=experiment_id))


@router.get(
    "/experiments/{experiment_id}/reproduction", openapi_extra=openapi.replies_with("application/zip")
)
def reproduce_experiment(request: HttpRequest, experiment_id: str) -> HttpResponseBase:
    """A zip of the folder from which `rldeck train` repeats its runs: spec, code, packages and inputs."""
    pieces = archive.zipped(user_of(request), Experiment.objects.visible().get(pk=experiment_id))
    return attachment(pieces, "application/zip", f"{folder_name(experiment_id)}.zip")


@router.patch(
    "/experiments/{experiment_id}",
    response=ExperimentOut,
    openapi_extra=openapi.body(labels.ExperimentLabels, {"name": "baseline"}),
)
def change_experiment(request: HttpRequest, experiment_id: str) -> Any:
    labels.change_experiment(experiment_id, validate(labels.ExperimentLabels, read_body(request)))
    return get_experiment(request, experiment_id)
