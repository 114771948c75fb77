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
from webapp.workers.models import Worker

PER_WORKER = 4
POLL_SECONDS = 0.05
# Short, since code that is installed on a worker may change under the same name.
KEPT = timedelta(minutes=2)


class NoWorker(Pending):
    """No worker takes jobs, so waiting is of no use until one starts."""


def answer(requests: list[dict[str, object]], timeout: float) -> list[object]:
    """Queues a probe or joins the same one, and gives its results.

    Raises `Pending` after `timeout` seconds.
    """
    text = json.dumps(requests, default=str)
    deadline, digest = time.monotonic() + timeout, hashlib.sha256(text.encode()).hexdigest()
    while True:
        probe, created = Probe.objects.get_or_create(
            digest=digest, defaults={"requests": text, "asked": timezone.now()}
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
        if (
            probe.state == State.QUEUED
            and not Worker.objects.online().same_release().filter(draining=False).exists()
        ):
            raise NoWorker(
                "A worker must check the code first, and none takes jobs. Start one: rldeck worker"
            )
        if time.monotonic() >= deadline:
            raise Pending(
                f"Worker {probe.worker} is checking the code. New requirements may take minutes to install."
                if probe.state == State.RUNNING
                else "Waiting for a worker to check the code."
            )
        time.sleep(POLL_SECONDS)


def place() -> None:
    """Gives queued probes to workers.

    An install that has begun goes on, so it is there for the next request.
    """
    Probe.objects.filter(asked__lt=timezone.now() - KEPT).exclude(state=State.RUNNING).delete()
    queued = Probe.objects.filter(state=State.QUEUED)
    if not (waiting := list(queued.order_by("created").values_list("id", flat=True))):
        return
    workers = list(Worker.objects.responsive().same_release().filter(draining=False))
    load = Counter(Probe.objects.filter(state=State.RUNNING).values_list("worker", flat=True))
    for probe_id in waiting:
        if not (free := [worker for worker in workers if load[worker.id] < PER_WORKER]):
            return
        # Of equals always the same, which then has the requirements installed.
        worker = min(free, key=lambda worker: (load[worker.id], worker.started))
        load[worker.id] += 1
        leases.grant(worker, queued.filter(pk=probe_id))


def requeue_expired() -> None:
    leases.requeue_expired(Probe, partial(leases.ShortJobLease, Probe))
