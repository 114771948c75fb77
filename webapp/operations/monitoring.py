"""Prometheus metrics: the install's from the database, and this web process's own."""

from collections.abc import Iterator
from contextlib import suppress

from django.db.models import Count, F, Min, Sum
from django.utils import timezone
from prometheus_client import CollectorRegistry, Histogram
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from redis import RedisError

from webapp.core import broker, release
from webapp.core.storage import store
from webapp.jobs.models import State
from webapp.notifications.models import Notification
from webapp.runs.models import Attempt, Run, Snapshot
from webapp.worker_interface.payloads import Outcome
from webapp.workers.models import Worker

REGISTRY = CollectorRegistry()
REQUEST_SECONDS = Histogram(
    "rldeck_request_seconds",
    "Request latency, until the reply begins.",
    ["route", "status"],
    registry=REGISTRY,
    buckets=(0.01, 0.05, 0.25, 1, 5),
)


def _gauge(name: str, help: str, value: float) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"rldeck_{name}", help, value)


def _gauges(name: str, help: str, label: str, values: dict[str, int]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"rldeck_{name}", help, labels=[label])
    for kind, value in values.items():
        family.add_metric([kind], value)
    return family


class _Install(Collector):
    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield _gauges("info", "The server's release.", "release", {release.name(): 1})
        states = dict(Run.objects.values_list("state").annotate(Count("pk")))
        yield _gauges("runs", "Runs outside the trash.", "state", dict.fromkeys(State.values, 0) | states)
        ends = dict(Attempt.objects.exclude(outcome="").values_list("outcome").annotate(Count("pk")))
        yield _gauges(
            "attempts", "Attempts that have ended.", "outcome", {name: ends.get(name, 0) for name in Outcome}
        )
        oldest = Run.objects.filter(state=State.QUEUED).aggregate(at=Min("created"))["at"]
        waited = (timezone.now() - oldest).total_seconds() if oldest else 0
        yield _gauge("queue_oldest_seconds", "Age of the oldest queued run.", waited)

        workers = list(Worker.objects.online().defer("inventory", "usage"))
        taking = [worker for worker in workers if not (worker.release_mismatch or worker.draining)]
        mismatched = sum(bool(worker.release_mismatch) for worker in workers)
        kinds = {
            "ready": len(taking),
            "draining": len(workers) - len(taking) - mismatched,
            "misfit": mismatched,
        }
        yield _gauges("workers", "Online workers. A misfit has another release.", "state", kinds)
        yield _gauge("slots", "Slots of the workers that take runs.", sum(worker.slots for worker in taking))
        busy = Run.objects.filter(state=State.RUNNING, worker__isnull=False).count()
        yield _gauge("slots_busy", "Slots in use.", busy)

        yield _gauge(
            "snapshot_bytes",
            "Size of all snapshots.",
            Snapshot.objects.aggregate(n=Sum(F("size") + F("thin_size"), default=0))["n"],
        )
        if (free := store().free_bytes()) is not None:
            yield _gauge("storage_free_bytes", "Free storage. Absent for a bucket.", free)
        undelivered = Notification.objects.count()
        yield _gauge("notifications_undelivered", "Notifications that wait for delivery.", undelivered)
        yield _gauge("notices_undelivered", "Deprecated: rldeck_notifications_undelivered.", undelivered)
        redis = scheduler = False
        with suppress(RedisError):
            scheduler, redis = broker.scheduler_is_alive(), True
        yield _gauge("redis_up", "Whether the web process reaches Redis.", redis)
        yield _gauge("scheduler_up", "Whether a scheduler sent a heartbeat in the last 30 s.", scheduler)


REGISTRY.register(_Install())
