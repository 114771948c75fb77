"""Evaluations and videos on a page."""

from typing import Any, NamedTuple

import numpy as np
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.views.decorators.http import require_POST

from webapp.jobs.models import State
from webapp.pages.actions import back, perform
from webapp.pages.templatetags.formatting import score
from webapp.runs import playbacks
from webapp.runs.models import Playback

ROWS_SHOWN = 50
VIDEOS_SHOWN = 1000


class PlaybackRow(NamedTuple):
    playback: Playback
    mean: float | None = None
    deviation: float | None = None
    lowest: float | None = None
    highest: float | None = None


def played(all_playbacks: QuerySet[Playback]) -> dict[str, Any]:
    """A page's playbacks: videos go to the player, and everything else into a table."""
    with_video = all_playbacks.filter(records_video=True, state=State.SUCCEEDED)
    videos = [
        {
            "id": playback.id,
            "created": playback.created.timestamp(),
            "periodic": playback.periodic,
            "url": reverse("api:download_video", args=[playback.id]),
            "remove": reverse("delete-playback", args=[playback.id]),
            "label": f"Step {playback.step:,}, return {score(_row(playback).mean)}"
            + "".join(f", {name}={value}" for name, value in playback.env_args.items()),
        }
        for playback in list(with_video.reverse()[:VIDEOS_SHOWN])[::-1]
    ]
    rest = all_playbacks.exclude(pk__in=with_video).order_by("-created")[:ROWS_SHOWN]
    return {"videos": videos, "outcomes": list(map(_row, rest))}


@np.errstate(all="ignore")
def _row(playback: Playback) -> PlaybackRow:
    if not len(returns := np.array(playback.returns, np.float64)):
        return PlaybackRow(playback)
    deviation = returns.std(ddof=1) if len(returns) > 1 else None
    return PlaybackRow(playback, returns.mean(), deviation, returns.min(), returns.max())


@require_POST
def delete(request: HttpRequest, playback_id: str) -> HttpResponse:
    perform(request, {"delete": lambda: playbacks.delete(playback_id)}, "delete")
    return back(request, "runs")
