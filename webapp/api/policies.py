from datetime import datetime
from typing import Any

from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.utils.cache import get_conditional_response
from ninja import File, Query, Router, Status, UploadedFile
from pydantic import AliasPath, BaseModel, Field

from rlcore.core.fields import validate
from webapp.api import openapi
from webapp.api.bodies import read_body
from webapp.api.downloads import stored_file
from webapp.api.idempotency import IdempotencyKey, once
from webapp.api.schemas import FromAttributes, Page, Pagination, Text
from webapp.core.errors import Conflict
from webapp.http.authentication import user_of
from webapp.projects import access
from webapp.publishing import actor_episodes, tokens, versions
from webapp.publishing.models import Publication, Release, Version

router = Router(tags=["published policies"])

NAMED = "/policies/{group}/{label}"


class VersionOut(FromAttributes):
    version: int = Field(validation_alias="number")
    sha256: str
    size: int
    step: int
    eval_return: float | None = Field(description="Evaluation return of its snapshot, in training.")
    source: str


class PolicyOut(FromAttributes):
    name: str
    dataset: str = Field(validation_alias="dataset_name")
    current: VersionOut | None
    follows: str | None = Field(validation_alias="follows_id", description="Run whose best it publishes.")
    error: Text


class PolicySpecOut(VersionOut):
    spec: dict[str, Any]


class ReturnsOut(FromAttributes):
    episodes: int
    mean: float
    margin: float | None = Field(description="Half the width of the mean's 95% interval.")


class VersionReturnsOut(FromAttributes):
    version: VersionOut
    evaluation: ReturnsOut | None
    exploring: ReturnsOut | None


class ReleaseOut(FromAttributes):
    version: int = Field(validation_alias=AliasPath("version", "number"))
    message: str
    time: datetime


class UploadedEpisodesOut(FromAttributes):
    episodes: int = Field(validation_alias="episode_count")


class TokenOut(BaseModel):
    id: int
    token: str = Field(description="Secret, which is shown only now.")


def _named(group: str, label: str) -> Publication:
    return Publication.objects.select_related("current").get(name=f"{group}/{label}")


def _current(publication: Publication) -> Version:
    if not publication.current:
        raise Conflict(f"{publication} has no version yet: its run has not been evaluated.")
    return publication.current


@router.get("/policies", response=Page[PolicyOut])
def list_policies(request: HttpRequest, pagination: Query[Pagination]) -> Any:
    return pagination.of(
        Publication.objects.filter(access.within(user_of(request))).select_related("current")
    )


@router.post(
    "/policies",
    response={201: PolicyOut},
    openapi_extra=openapi.body(versions.PublishRequest, {"name": "lander/latest", "snapshot": "ID"}),
)
def publish_policy(request: HttpRequest) -> Any:
    """Makes the name stand for a snapshot, or for a run's best from now on. A snapshot is one version."""
    return Status(
        201, versions.publish(user_of(request), validate(versions.PublishRequest, read_body(request)))
    )


@router.get(NAMED, response=PolicyOut)
def get_policy(request: HttpRequest, group: str, label: str) -> Any:
    return _named(group, label)


@router.delete(NAMED, response={204: None})
def withdraw_policy(request: HttpRequest, group: str, label: str, key: IdempotencyKey = "") -> Any:
    """Deletes the name, with its versions and its actors' tokens. Their episodes stay."""
    once(request, key, lambda: versions.withdraw(f"{group}/{label}"))
    return Status(204, None)


@router.post(
    f"{NAMED}/rollback",
    response=PolicyOut,
    openapi_extra=openapi.body(versions.Rollback, {"version": 1}, required=False),
)
def roll_back_policy(request: HttpRequest, group: str, label: str, key: IdempotencyKey = "") -> Any:
    """Makes an earlier version current, and stops following a run."""
    body = validate(versions.Rollback, read_body(request))
    once(request, key, lambda: versions.roll_back(user_of(request), f"{group}/{label}", body))
    return _named(group, label)


@router.get(f"{NAMED}/versions", response=Page[VersionReturnsOut])
def list_versions(request: HttpRequest, group: str, label: str, pagination: Query[Pagination]) -> Any:
    """The versions, oldest first, with the returns that actors got."""
    return pagination.of(actor_episodes.by_version(_named(group, label)))


@router.get(f"{NAMED}/history", response=Page[ReleaseOut])
def list_releases(request: HttpRequest, group: str, label: str, pagination: Query[Pagination]) -> Any:
    return pagination.of(
        Release.objects.filter(version__publication=_named(group, label)).select_related("version")
    )


@router.post(
    f"{NAMED}/tokens",
    response={201: TokenOut},
    openapi_extra=openapi.body(tokens.ActorTokenRequest, {"name": "robot-1"}),
)
def create_actor_token(request: HttpRequest, group: str, label: str) -> Any:
    """Makes a token that opens only this name's `settings`, `file` and `episodes`."""
    token, secret = tokens.issue(
        _named(group, label), user_of(request), validate(tokens.ActorTokenRequest, read_body(request))
    )
    return Status(201, {"id": token.pk, "token": secret})


@router.delete(f"{NAMED}/tokens/{{int:token_id}}", response={204: None})
def revoke_actor_token(request: HttpRequest, group: str, label: str, token_id: int) -> Any:
    _named(group, label).tokens.filter(pk=token_id).delete()
    return Status(204, None)


@router.get(f"{NAMED}/settings", response={200: PolicySpecOut, 304: None})
def get_policy_settings(request: HttpRequest, response: HttpResponse, group: str, label: str) -> Any:
    """The current version's spec. The ETag is its file's SHA-256, and `If-None-Match` is honoured."""
    version = _current(_named(group, label))
    response["ETag"], response["Cache-Control"] = f'"{version.sha256}"', "no-cache"
    return Status(304, None) if get_conditional_response(request, response["ETag"]) else version


@router.get(f"{NAMED}/file", openapi_extra=openapi.replies_with("application/zip"))
def download_policy_file(request: HttpRequest, group: str, label: str, version: int = 0) -> HttpResponseBase:
    """A snapshot with only what acting needs. The ETag is its SHA-256. Default: the present version."""
    publication = _named(group, label)
    chosen = publication.versions.get(number=version) if version else _current(publication)
    reply = stored_file(
        request, chosen.key, chosen.sha256, f"{group}-{label}-{chosen.number}.zip", chosen.size
    )
    reply["Cache-Control"] = "no-cache"
    return reply


@router.post(f"{NAMED}/episodes", response={201: UploadedEpisodesOut})
def upload_episodes(request: HttpRequest, group: str, label: str, file: File[UploadedFile]) -> Any:
    """A zipped Minari dataset whose episodes name their `policy_sha256`. Sent twice, it counts once."""
    actor = str(request.META.get("rldeck.actor", ""))
    return Status(201, actor_episodes.upload(_named(group, label), user_of(request), actor, file))
