"""The queue of probes. One lives for as long as someone waits for it, and its result a little longer."""

import hashlib
import json
import time
from collections import Counter
from datetime import timedelta
from functools import partial

from django.utils import timezone

from rlcore.core.errors import spec_error
from webapp.code.models import Probe
from webapp.core import broker
from webapp.core.errors import Pending
from webapp.jobs import leases
from webapp.jobs.models import State
from webapp.workers.models import SlurmSubmitter, Worker

PER_WORKER = 4
POLL_SECONDS = 0.05
# Short, since code that is installed on a worker may change under the same name.
KEPT = timedelta(minutes=2)


class NoWorker(Pending):
    """No worker takes jobs, so waiting is of no use until one starts."""


def answer(requests: list[dict[str, object]], timeout: float, project_id: str | None = None) -> list[object]:
    """Queues a probe or joins the same one, and gives its results.

    Raises `Pending` after `timeout` seconds.
    """
    text = json.dumps(requests, default=str)
    deadline, digest = time.monotonic() + timeout, hashlib.sha256(f"{project_id} {text}".encode()).hexdigest()
    while True:
        probe, created = Probe.objects.get_or_create(
            digest=digest, defaults={"requests": text, "project_id": project_id, "asked": timezone.now()}
        )
        row = Probe.objects.filter(pk=probe.pk)
        if probe.state == State.SUCCEEDED:
            return list(json.loads(probe.results))
        if probe.state == State.FAILED:
            # Asking again tries again: the cause may lie with the worker.
            row.delete()
            raise spec_error("code", probe.error)
        if created:
            broker.wake_scheduler()
        elif timezone.now() - probe.asked > KEPT / 10:
            row.update(asked=timezone.now())
        reason = _why_it_waits(probe)
        if time.monotonic() >= deadline:
            raise Pending(reason)
        time.sleep(POLL_SECONDS)


def has_worker(project_id: str | None) -> bool:
    online = Worker.objects.online().same_release().filter(draining=False)
    return any(worker.serves(project_id) for worker in online.select_related("token").defer("inventory"))


def _why_it_waits(probe: Probe) -> str:
    if probe.state == State.RUNNING:
        return f"Worker {probe.worker} is checking the code. New requirements may take minutes to install."
    if has_worker(probe.project_id):
        return "Waiting for a worker to check the code."
    for submitter in SlurmSubmitter.objects.online():
        if submitter.token.serves(probe.project_id):
            return f"A worker must check the code first. {submitter.waiting_reason}"
    raise NoWorker("A worker must check the code first, and none takes jobs. Start one: rldeck worker")


def place() -> None:
    """Gives queued probes to workers.

    An install that has begun goes on, so it is there for the next request.
    """
    Probe.objects.filter(asked__lt=timezone.now() - KEPT).exclude(state=State.RUNNING).delete()
    queued = Probe.objects.filter(state=State.QUEUED)
    if not (waiting := list(queued.order_by("created").values_list("id", "project"))):
        return
    workers = list(Worker.objects.available())
    load = Counter(Probe.objects.filter(state=State.RUNNING).values_list("worker", flat=True))
    for probe_id, project_id in waiting:
        free = [worker for worker in workers if load[worker.id] < PER_WORKER and worker.serves(project_id)]
        if not free:
            continue
        # Of equals always the same, which then has the requirements installed.
        worker = min(free, key=lambda worker: (load[worker.id], worker.started))
        load[worker.id] += 1
        leases.grant(worker, queued.filter(pk=probe_id))


def requeue_expired() -> None:
    leases.requeue_expired(Probe, partial(leases.ShortJobLease, Probe))
