"""Runs a job of any kind, however it was delivered."""

import threading

from webapp.worker_interface.payloads import JobKind
from worker import playbacks, probes
from worker.context import WorkerContext
from worker.supervisor import supervise

_SUPERVISORS = {"run": supervise, "playback": playbacks.play, "probe": probes.probe}


def run(context: WorkerContext, kind: JobKind, job_id: str, attempt: int) -> None:
    context.busy_threads.add(threading.get_ident())
    try:
        _SUPERVISORS[kind](context, job_id, attempt)
    finally:
        context.busy_threads.remove(threading.get_ident())
