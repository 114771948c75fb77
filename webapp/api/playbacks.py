from typing import Any

from django.http import HttpRequest, HttpResponseBase
from ninja import Query, Router, Status

from rlcore.core.fields import validate
from webapp.api import openapi
from webapp.api.bodies import read_body
from webapp.api.downloads import stored_file
from webapp.api.idempotency import IdempotencyKey, once
from webapp.api.schemas import Page, Pagination, PlaybackOut
from webapp.core.ids import file_stem
from webapp.http.authentication import user_of
from webapp.runs import playbacks
from webapp.runs.models import Run
from webapp.runs.playbacks import PlaybackRequest

router = Router(tags=["evaluations and videos"])


@router.post(
    "/snapshots/{snapshot_id}/evaluate",
    response={201: PlaybackOut},
    openapi_extra=openapi.body(PlaybackRequest, {"episodes": 100}, required=False),
)
def evaluate_snapshot(request: HttpRequest, snapshot_id: str, key: IdempotencyKey = "") -> Any:
    """Queues a playback that scores the policy on exactly `episodes` episodes."""
    return _queue(request, snapshot_id, key, records_video=False)


@router.post(
    "/snapshots/{snapshot_id}/video",
    response={201: PlaybackOut},
    openapi_extra=openapi.body(PlaybackRequest, {"episodes": 1}, required=False),
)
def record_video(request: HttpRequest, snapshot_id: str, key: IdempotencyKey = "") -> Any:
    """Queues a playback that records a video."""
    return _queue(request, snapshot_id, key, records_video=True)


@router.post(
    "/snapshots/{snapshot_id}/film",
    response={201: PlaybackOut},
    openapi_extra=openapi.body(PlaybackRequest, {"episodes": 1}, required=False),
    deprecated=True,
)
def film_snapshot(request: HttpRequest, snapshot_id: str, key: IdempotencyKey = "") -> Any:
    """Deprecated name of `/snapshots/{snapshot_id}/video`."""
    return record_video(request, snapshot_id, key)


def _queue(request: HttpRequest, snapshot_id: str, key: str, records_video: bool) -> Any:
    body = validate(PlaybackRequest, read_body(request))
    created_id = once(
        request, key, lambda: playbacks.queue(snapshot_id, body, records_video, user_of(request))
    )
    return Status(201, get_playback(request, created_id))


@router.get("/runs/{run_id}/playbacks", response=Page[PlaybackOut])
def list_playbacks(request: HttpRequest, run_id: str, pagination: Query[Pagination]) -> Any:
    """The run's evaluations and videos, by step."""
    return pagination.of(Run.objects.get(pk=run_id).playbacks.all())


@router.get("/playbacks/{playback_id}", response=PlaybackOut)
def get_playback(request: HttpRequest, playback_id: str) -> Any:
    return playbacks.visible().get(pk=playback_id)


@router.delete("/playbacks/{playback_id}", response={204: None})
def delete_playback(request: HttpRequest, playback_id: str, key: IdempotencyKey = "") -> Any:
    """Deletes a playback and its video. One that is playing stops."""
    once(request, key, lambda: playbacks.delete(playback_id))
    return Status(204, None)


@router.get("/playbacks/{playback_id}/video", openapi_extra=openapi.replies_with("video/webm"))
def download_video(request: HttpRequest, playback_id: str) -> HttpResponseBase:
    """The playback's video. Honours `Range`."""
    playback = playbacks.visible().get(pk=playback_id)
    name = f"{file_stem(str(playback.run or ''), 'video')}-step-{playback.step}.webm"
    return stored_file(request, playbacks.video_key(playback), playback.id, name)
