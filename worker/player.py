"""Plays a snapshot's policy, to score it or to film it."""

from functools import partial
from pathlib import Path
from typing import Any

from rlcore.errors import RLCoreError
from webapp.metrics.points import json_numbers
from webapp.runs import playbacks
from webapp.runs.models import Playback
from webapp.storage import store
from worker import errand, workspace
from worker.host import Host


def play(host: Host, playback_id: str, number: int) -> None:
    turn = playbacks.PlaybackTurn(playback_id, number)
    errand.carry_out(host, turn, partial(_play, host, turn.key))


def _play(host: Host, key: str, playback: Playback, folder: Path, ask: errand.Ask) -> dict[str, Any]:
    if not (snapshot := playback.snapshot):
        raise RLCoreError("Its snapshot was deleted first.")
    video = folder / "video.webm" if playback.filmed else None
    order = workspace.prepare(host, snapshot.plan["spec"], folder)
    order["play"] = {"episodes": playback.episodes, "seed": playback.seed, "video": video and str(video)}
    try:
        with store().local_copy(snapshot.key, folder) as path:
            returns = ask(order | {"snapshot": str(path)})["returns"]
    except FileNotFoundError:
        raise RLCoreError(f"The snapshot file {snapshot.key} is missing.") from None
    except errand.Crashed as error:
        raise RLCoreError(f"It may be that this machine cannot render. {error}" if video else error) from None
    if video:
        store().put(key, video)
    return {"returns": json_numbers(returns), "video_key": key if video else ""}
