"""Plays a snapshot's policy, to score it, film it or record it."""

from functools import partial
from pathlib import Path
from typing import Any

from rlcore.core.errors import RLCoreError
from webapp.core.storage import store
from webapp.datasets import files, storing
from webapp.metrics.points import json_numbers
from webapp.runs import playbacks
from webapp.runs.models import Playback
from worker import errand, workspace
from worker.host import Host


def play(host: Host, playback_id: str, number: int) -> None:
    turn = playbacks.PlaybackTurn(playback_id, number)
    errand.carry_out(host, turn, partial(_play, host, turn))


def _play(
    host: Host, turn: playbacks.PlaybackTurn, playback: Playback, folder: Path, ask: errand.Ask
) -> dict[str, Any]:
    if not (snapshot := playback.snapshot):
        raise RLCoreError("Its snapshot was deleted first.")
    video = folder / "video.webm" if playback.filmed else None
    order = workspace.prepare(host, snapshot.plan["spec"], folder)
    order["play"] = {"episodes": playback.episodes, "seed": playback.seed, "video": video and str(video)}
    if playback.dataset:
        order["play"] |= {"recording": str(folder / "recording.zip"), "noise": playback.noise}
    try:
        with store().local_copy(snapshot.key, folder) as path:
            returns = ask(order | {"snapshot": str(path)})["returns"]
    except FileNotFoundError:
        raise RLCoreError(f"The snapshot file {snapshot.key} is missing.") from None
    except errand.Crashed as error:
        raise RLCoreError(f"It may be that this machine cannot render. {error}" if video else error) from None
    if video:
        store().put(turn.key, video)
    fields = {"returns": json_numbers(returns), "video_key": turn.key if video else ""}
    if not playback.dataset:
        return fields
    path, spec = folder / "recording.zip", snapshot.plan["spec"]
    survey = files.survey(path, "the recording").model_copy(update={"env": spec["env"]})
    made_by = str(snapshot) + f", with noise {playback.noise:g}" * bool(playback.noise)
    part = storing.described(path, turn.part_key, user=playback.user, made_by=made_by)
    store().put(part.key, path)
    return fields | {"recorded": (snapshot.project, playback.dataset, part, survey)}
