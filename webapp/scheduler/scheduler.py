"""One scheduler pass: requeue lost jobs, place waiting ones, and send the unclaimed tasks."""

import logging
import time
from collections import defaultdict
from datetime import timedelta
from itertools import islice

from django.conf import settings
from django.db import connection, transaction
from django.db.models import Q, QuerySet
from django.db.models.functions import Now
from kombu.exceptions import OperationalError as BrokerDown
from redis import RedisError

from webapp.code import probes
from webapp.code.models import Probe
from webapp.core import broker, clock, logs
from webapp.core.clock import has_heartbeat
from webapp.core.database import DATABASE_DOWN
from webapp.core.retry import first_line
from webapp.core.storage import store
from webapp.jobs.models import ACTIVE, State
from webapp.runs import external, lifecycle, playbacks
from webapp.runs.models import Kind, Playback, Run
from webapp.scheduler import placement, queue
from webapp.worker_interface.payloads import Outcome
from webapp.workers.models import SlurmSubmitter, Worker

log = logging.getLogger(__name__)

RESEND_SECONDS = 3
TIDYING_SECONDS = 30
# Those at the front of the queue first. Rewriting all of a long queue would hold up the next placement.
REASONS_PER_PASS = 1000
FORGET_WORKERS_SECONDS = 86_400
_ADVISORY_LOCK = 0x726C6465636B


class Scheduler:
    def __init__(self) -> None:
        self._celery = broker.celery_app()
        self._sent: dict[tuple[str, str, int], float] = {}
        # The first pass, however late it comes, then counts as one after an outage.
        self._last_pass = self._watching_since = self._next_tidying = 0.0

    def run_pass(self) -> None:
        if self._is_idle():
            return
        try:
            self._requeue_and_place()
        except DATABASE_DOWN:
            # A database that reads and cannot write, as on a full disk, has taken no heartbeats either.
            self._watching_since = time.monotonic()
            raise
        self._send_unclaimed()

    def _is_idle(self) -> bool:
        """With no job queued or running, a whole pass is needed only now and then, to tidy up."""
        if time.monotonic() >= self._next_tidying or any(
            model.objects.filter(state__in=ACTIVE).exists() for model in (Run, Playback, Probe)
        ):
            self._next_tidying = time.monotonic() + TIDYING_SECONDS
            return False
        self._can_trust_heartbeats()
        return True

    @transaction.atomic
    def _requeue_and_place(self) -> None:
        if not _lock():
            return
        _requeue_unclaimed()
        if self._can_trust_heartbeats():
            _requeue_lost()
            playbacks.requeue_expired()
            probes.requeue_expired()
            Worker.objects.exclude(has_heartbeat(FORGET_WORKERS_SECONDS)).delete()
        if time.monotonic() - self._watching_since >= settings.SILENCE_SECONDS:
            external.mark_silent_runs_lost()
        _drain()
        _place()
        playbacks.place()
        probes.place()

    def _can_trust_heartbeats(self) -> bool:
        """Whether an old heartbeat means a lost worker. After an outage or a step of the clock, all are."""
        now = clock.seconds()
        if abs(now - self._last_pass) > max(settings.LOST_SECONDS / 3, 2):
            self._watching_since = time.monotonic()
        self._last_pass = now
        return bool(time.monotonic() - self._watching_since >= settings.LOST_SECONDS)

    def _send_unclaimed(self) -> None:
        # An HTTP worker learns of its jobs from the replies to its heartbeats.
        placed = Q(state=State.RUNNING, worker__isnull=False, worker__token=None)
        unclaimed = {
            broker.RUN_ATTEMPT: Run.objects.filter(placed, claimed=False).values_list(
                "id", "attempt", "worker"
            ),
            broker.PLAY: Playback.objects.filter(placed, claim="").values_list("id", "attempt", "worker"),
            broker.PROBE: Probe.objects.filter(placed, claim="").values_list("id", "attempt", "worker"),
        }
        worker_ids = {
            (task, job_id, attempt): worker_id
            for task, rows in unclaimed.items()
            for job_id, attempt, worker_id in rows
        }
        now = time.monotonic()
        self._sent = {
            key: at for key, at in self._sent.items() if key in worker_ids and now - at < RESEND_SECONDS
        }
        if not (due := worker_ids.keys() - self._sent.keys()):
            return
        try:
            with self._celery.connection_for_write() as channel:
                channel.ensure_connection(max_retries=0)
                producer = self._celery.amqp.Producer(channel)
                for key in due:
                    destination = broker.worker_queue(worker_ids[key])
                    # A queue in Redis is a list, which needs no declaring.
                    self._celery.send_task(key[0], key[1:], queue=destination, producer=producer, declare=[])
                    self._sent[key] = now
        except (BrokerDown, RedisError) as error:
            log.warning("Cannot send runs to workers yet: %s", first_line(error))


def _lock() -> bool:
    """Whether this scheduler may act. On SQLite, the transaction is already the only writer."""
    if connection.vendor == "sqlite":
        return True
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_try_advisory_xact_lock(%s)", [_ADVISORY_LOCK])
        return bool(cursor.fetchone()[0])


def _running(*conditions: Q) -> QuerySet[Run]:
    ours = Run.objects.exclude(kind=Kind.EXTERNAL)
    return ours.filter(*conditions, state=State.RUNNING).select_for_update(skip_locked=True)


def _requeue_unclaimed() -> None:
    pointless = ~Q(worker__in=Worker.objects.online()) | ~Q(requested_action="") | ~has_heartbeat()
    for run in _running(Q(claimed=False), pointless):
        lifecycle.close_attempt(run, Outcome.STOPPED, "The worker never started it.")


def _requeue_lost() -> None:
    for run in _running(~has_heartbeat()):
        name = run.attempts.get(number=run.attempt).worker_name
        message = f"Worker {name} was lost: it sent no heartbeat for {settings.LOST_SECONDS:g} s."
        with logs.about(run.id, run.attempt):
            log.warning("%s", message)
        lifecycle.close_attempt(run, Outcome.FAULT, message)


def _drain() -> None:
    staying = Run.objects.filter(state=State.RUNNING, requested_action="", worker__draining=True)
    for run_id, name in staying.values_list("id", "worker__name"):
        lifecycle.ask_to_requeue(run_id, f"Worker {name} is draining.")


def _free_storage() -> int | None:
    try:
        return store().free_bytes()
    except OSError:
        # Training goes on while storage is down.
        return None


def _place() -> None:
    # A longer wait than any back-off means that the clock has been set back.
    backing_off = Now(), Now() + timedelta(seconds=lifecycle.MAX_BACKOFF_SECONDS)
    ready = list(queue.jobs(queue.waiting().exclude(not_before__range=backing_off), "reason"))
    if not ready:
        return
    workers = list(Worker.objects.responsive().same_release().select_related("token"))
    awaited = list(map(queue.awaited_machine, SlurmSubmitter.objects.online()))
    decisions = placement.decide(
        [job for job, _ in ready], queue.machines(workers) + awaited, _free_storage()
    )
    by_id = {worker.id: worker for worker in workers}
    lifecycle.open_attempts(
        {run_id: (by_id[worker_id], gpu) for run_id, (worker_id, gpu) in decisions.starts.items()}
    )
    for run_id in decisions.preempted:
        lifecycle.ask_to_requeue(run_id, "Pre-empted by a run of higher priority.")

    if not (workers or awaited) and (other := Worker.objects.responsive().first()):
        decisions.reasons.update(dict.fromkeys(decisions.reasons, other.release_mismatch))
    stored = {job.id: reason for job, (reason,) in ready}
    stale = ((run_id, reason) for run_id, reason in decisions.reasons.items() if reason != stored[run_id])
    by_reason = defaultdict(list)
    for run_id, reason in islice(stale, REASONS_PER_PASS):
        by_reason[reason].append(run_id)
    for reason, run_ids in by_reason.items():
        Run.objects.filter(pk__in=run_ids, state=State.QUEUED).update(reason=reason)
