"""Snapshots outside a run's page: use of storage, uploads, and a snapshot's own page."""

from django.db.models import Count, Sum
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from rlcore.core.errors import SnapshotError, spec_error
from webapp.http.authentication import user_of
from webapp.pages.actions import back, counted, go_on, perform
from webapp.pages.navigation import in_chosen_project
from webapp.pages.playbacks import played
from webapp.pages.policies import dataset_names
from webapp.pages.queries import ProjectChoice, read_form, sent_file
from webapp.runs import playbacks, retention, snapshots
from webapp.runs.models import Experiment, Snapshot

ROWS_SHOWN = 50


def storage_page(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    if request.method == "POST":
        return go_on(request, lambda: _uploaded(request), "snapshots")
    sized = (
        Experiment.objects.visible()
        .filter(in_chosen_project(request))
        .annotate(size=Sum("runs__snapshots__size"), files=Count("runs__snapshots"))
    )
    context = {
        "usage": snapshots.usage(user),
        "largest": sized.filter(files__gt=0).select_related("owner").order_by("-size")[:ROWS_SHOWN],
        "uploads": Snapshot.objects.filter(in_chosen_project(request), uploader__isnull=False).order_by(
            "-created"
        )[:ROWS_SHOWN],
    }
    return render(request, "snapshots.html", context)


def _uploaded(request: HttpRequest) -> str:
    project = read_form(ProjectChoice, request.POST).project
    env, spec = (request.POST.get(name, "").strip() for name in ("env", "spec"))
    try:
        snapshot = snapshots.upload(user_of(request), sent_file(request), project, env=env, spec=spec)
    except SnapshotError as error:
        raise spec_error("file", str(error)) from None
    return reverse("snapshot" if snapshot.imported_from else "fork", args=[snapshot.id])


@require_safe
def snapshot_page(request: HttpRequest, snapshot_id: str) -> HttpResponse:
    snapshot = get_object_or_404(Snapshot.objects.visible(), pk=snapshot_id)
    context = {"snapshot": snapshot, "datasets": dataset_names(snapshot.project)}
    return render(request, "snapshot.html", context | played(snapshot.playbacks.all()))


@require_POST
def act(request: HttpRequest, snapshot_id: str, action: str) -> HttpResponse:
    snapshot = get_object_or_404(Snapshot.objects.visible(), pk=snapshot_id)
    user = user_of(request)

    def play(records_video: bool) -> str:
        asked = read_form(playbacks.PlaybackRequest, request.POST, as_yaml=["env_args"])
        episodes = counted(playbacks.queue(snapshot_id, asked, records_video, user).episodes, "episode")
        return f"Queued {'a video' if records_video else 'an evaluation'} of {episodes}."

    def record() -> str:
        playback = playbacks.record(snapshot_id, read_form(playbacks.DatasetRequest, request.POST), user)
        return f"Queued {counted(playback.episodes, 'episode')} for the dataset {playback.dataset}."

    actions = {
        "evaluate": lambda: play(records_video=False),
        "video": lambda: play(records_video=True),
        "record": record,
        "pin": lambda: retention.pin(snapshot_id, True),
        "unpin": lambda: retention.pin(snapshot_id, False),
        "delete": lambda: retention.delete_snapshot(snapshot),
    }
    # The deprecated name.
    actions["film"] = actions["video"]
    if perform(request, actions, action) and action == "delete":
        return redirect(snapshot.run or "snapshots")
    return back(request, "snapshots")
