from typing import Annotated, Any

from django.http import HttpRequest
from ninja import Header, Query, Router, Status

from rlcore.spec.experiment import ExperimentSpec
from rlcore.spec.fields import validate
from webapp.accounts.views import user_of
from webapp.api import openapi
from webapp.api.bodies import read_body
from webapp.api.schemas import ExperimentOut, Page, Window
from webapp.runs import labels, launch
from webapp.runs.models import Experiment

router = Router(tags=["experiments"])

IdempotencyKey = Annotated[
    str, Header(alias="Idempotency-Key", description="A repeat with the same key gets the first reply.")
]


@router.post(
    "/experiments", response={201: ExperimentOut}, openapi_extra=openapi.body(ExperimentSpec, launch.EXAMPLE)
)
def create_experiment(request: HttpRequest, key: IdempotencyKey = "") -> Any:
    """Queues one run for each seed. The body may also be application/yaml or application/toml."""
    return Status(201, ExperimentOut.of(launch.submit(user_of(request), read_body(request), key)))


@router.get("/experiments", response=Page[ExperimentOut])
def list_experiments(request: HttpRequest, window: Query[Window]) -> Any:
    newest_first = Experiment.objects.visible().order_by("-created").select_related("project", "owner")
    page = window.of(newest_first.prefetch_related("runs"))
    return page | {"items": [ExperimentOut.of(experiment) for experiment in page["items"]]}


@router.get("/experiments/{experiment_id}", response=ExperimentOut)
def get_experiment(request: HttpRequest, experiment_id: str) -> Any:
    return ExperimentOut.of(Experiment.objects.visible().get(pk=experiment_id))


@router.patch(
    "/experiments/{experiment_id}",
    response=ExperimentOut,
    openapi_extra=openapi.body(labels.ExperimentLabels, {"name": "baseline"}),
)
def change_experiment(request: HttpRequest, experiment_id: str) -> Any:
    labels.change_experiment(experiment_id, validate(labels.ExperimentLabels, read_body(request)))
    return get_experiment(request, experiment_id)
