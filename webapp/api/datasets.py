from datetime import datetime
from typing import Any

from django.http import HttpRequest, HttpResponseBase
from ninja import File, Form, Query, Router, Status, UploadedFile
from pydantic import AliasPath, Field

from rlcore.core.fields import validate
from rlcore.spec.experiment import Label
from webapp.api import openapi
from webapp.api.bodies import attachment, read_body
from webapp.api.idempotency import IdempotencyKey, once
from webapp.api.schemas import FromAttributes, Page, Pagination, PlaybackOut, Text
from webapp.datasets import files, storing, summaries
from webapp.datasets.models import Dataset
from webapp.http.authentication import user_of
from webapp.projects import access
from webapp.runs import playbacks

router = Router(tags=["datasets"])


class DatasetOut(FromAttributes):
    name: str
    project: str = Field(validation_alias=AliasPath("project", "name"))
    env: Text
    observation_space: str
    action_space: str
    episodes: int = Field(validation_alias="episode_count")
    steps: int
    size: int
    created: datetime


class EpisodeOut(FromAttributes):
    part: str = Field(
        validation_alias="part_id", description="Id of the upload or recording that brought it."
    )
    length: int
    total_reward: float
    policy_sha256: Text = Field(description="SHA-256 of the snapshot or the published file that played it.")
    evaluation: bool
    user: str = Field(validation_alias=AliasPath("part", "user", "username"))
    actor: Text = Field(validation_alias=AliasPath("part", "actor"))


@router.get("/datasets", response=Page[DatasetOut])
def list_datasets(request: HttpRequest, pagination: Query[Pagination]) -> Any:
    return pagination.of(Dataset.objects.filter(access.within(user_of(request))).select_related("project"))


@router.post("/datasets", response={201: DatasetOut})
def upload_dataset(
    request: HttpRequest, file: File[UploadedFile], name: Form[str], project: Form[Label | None] = None
) -> Any:
    """Takes a zip of a Minari dataset's folder. A name that exists is added to, once for each file."""
    user = user_of(request)
    part = storing.upload(user, storing.target_project(user, name, project), name, file)
    return Status(201, Dataset.objects.get(pk=part.dataset_id))


@router.get("/datasets/{name}", response=DatasetOut)
def get_dataset(request: HttpRequest, name: str) -> Any:
    return Dataset.objects.get(name=name)


@router.delete("/datasets/{name}", response={204: None})
def delete_dataset(request: HttpRequest, name: str, key: IdempotencyKey = "") -> Any:
    once(request, key, lambda: storing.delete(name))
    return Status(204, None)


@router.get("/datasets/{name}/episodes", response=Page[EpisodeOut])
def list_episodes(request: HttpRequest, name: str, pagination: Query[Pagination]) -> Any:
    """The dataset's episodes, in the order in which they came."""
    return pagination.of(summaries.episodes_of(Dataset.objects.get(name=name)).select_related("part__user"))


@router.post(
    "/datasets/{name}/withdraw",
    response=DatasetOut,
    openapi_extra=openapi.body(storing.Withdrawal, {"parts": ["k3x9c2m7q1zt"]}),
)
def withdraw_episodes(request: HttpRequest, name: str) -> Any:
    """Keeps episodes from later runs and downloads. The runs that have used them still get them."""
    storing.withdraw(name, validate(storing.Withdrawal, read_body(request)).parts)
    return Dataset.objects.get(name=name)


@router.get("/datasets/{name}/download", openapi_extra=openapi.replies_with("application/zip"))
def download_dataset(request: HttpRequest, name: str) -> HttpResponseBase:
    """A zip of one Minari dataset, with the id NAME-v0."""
    return attachment(files.joined(Dataset.objects.get(name=name)), "application/zip", f"{name}-v0.zip")


@router.post(
    "/snapshots/{snapshot_id}/record",
    response={201: PlaybackOut},
    openapi_extra=openapi.body(playbacks.DatasetRequest, {"dataset": "expert", "episodes": 50}),
)
def record_snapshot(request: HttpRequest, snapshot_id: str, key: IdempotencyKey = "") -> Any:
    """Queues a playback that adds its episodes to an offline dataset."""
    body = validate(playbacks.DatasetRequest, read_body(request))
    created_id = once(request, key, lambda: playbacks.record(snapshot_id, body, user_of(request)))
    return Status(201, playbacks.visible().get(pk=created_id))
