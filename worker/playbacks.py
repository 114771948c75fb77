"""Plays a snapshot's policy: to evaluate it, to record a video, or to record an offline dataset."""

from pathlib import Path

from rlcore.core.errors import RLCoreError
from rlcore.core.files import file_sha256
from rlcore.spec import own_code
from webapp.datasets import reader
from webapp.worker_interface.payloads import (
    PlaybackAssignment,
    PlaybackResult,
    PlayedSnapshot,
    RecordedDataset,
)
from webapp.worker_interface.server import DATASET_FILE, VIDEO_FILE
from worker import downloads, short_jobs
from worker.context import WorkerContext
from worker.job_client import JobClient
from worker.trainer.messages import PlayCommand, Played


def play(context: WorkerContext, playback_id: str, attempt: int) -> None:
    job = JobClient(context.server, "playback", playback_id, attempt, context.give_up)
    short_jobs.supervise(context, job, job.server.claim_playback, _play)


def _play(playback: PlaybackAssignment, runner: short_jobs.ShortJobRunner) -> PlaybackResult:
    if not (snapshot := playback.snapshot):
        raise RLCoreError("Its snapshot was deleted first.")
    job, folder = runner.job, runner.folder
    code = downloads.code(job, snapshot.spec.get("code"), playback.code, folder)
    video = folder / VIDEO_FILE if playback.records_video else None
    dataset = folder / DATASET_FILE if playback.records_dataset else None
    try:
        with job.server.download(job.lease, snapshot.key, folder) as path:
            command = PlayCommand(
                code=code,
                trusted=bool(own_code.field_with_code(snapshot.spec)),
                snapshot=str(path),
                episodes=playback.episodes,
                seed=playback.seed,
                video=str(video) if video else None,
                dataset=str(dataset) if dataset else None,
                noise=playback.noise,
                env_args=playback.env_args,
            )
            played = runner.run(command, Played)
    except FileNotFoundError:
        raise RLCoreError(f"The snapshot file {snapshot.key} is missing.") from None
    except short_jobs.Crashed as error:
        raise RLCoreError(f"It may be that this machine cannot render. {error}" if video else error) from None
    recorded = _describe(dataset, snapshot, playback) if dataset else None
    for file in filter(None, (video, dataset)):
        job.call(job.server.upload, file.name, file)
    return PlaybackResult(returns=played.returns, metrics=played.metrics, dataset=recorded)


def _describe(path: Path, snapshot: PlayedSnapshot, playback: PlaybackAssignment) -> RecordedDataset:
    summary = reader.summarize(path, "the recorded dataset", playback.max_dataset_bytes)
    summary.env = snapshot.spec["env"]
    summary.made_by = snapshot.label + f", with noise {playback.noise:g}" * bool(playback.noise)
    return RecordedDataset(size=path.stat().st_size, sha256=file_sha256(path), summary=summary)
