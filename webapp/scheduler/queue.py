"""Reads the queue and the workers from the database, in the shapes that placement takes."""

import json
from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import Any

from django.db.models import QuerySet, TextField
from django.db.models.functions import Cast

from rlcore.planning.needs import Needs
from webapp.jobs.models import State
from webapp.runs.models import Run
from webapp.scheduler import fairness
from webapp.scheduler.machines import Machine, PlacedJob, RunRequest
from webapp.workers.inventory import Inventory, Usage
from webapp.workers.models import Worker


def jobs(runs: QuerySet[Run], *extra: str) -> Iterator[tuple[RunRequest, Any]]:
    """Each run as a job, with the values of the `extra` fields."""
    # As text, so that what a thousand seeds share is decoded once.
    texts = Cast("experiment__needs", TextField()), Cast("runtime", TextField())
    decoded = cache(_decoded)
    rows = runs.values_list("id", "experiment__owner", "priority", "steps", *texts, *extra)
    for run_id, owner, priority, steps, needs, runtime, *rest in rows:
        yield RunRequest(run_id, owner, priority, *decoded(needs, steps, runtime)), rest


def _decoded(needs: str, steps: int | None, runtime: str) -> tuple[Needs, tuple[tuple[str, Any], ...]]:
    submitted = Needs(**json.loads(needs))
    return submitted._replace(memory=submitted.memory_for(steps)), tuple(json.loads(runtime).items())


def waiting() -> QuerySet[Run]:
    # By age, so a run that was pre-empted or lost goes back to the front.
    return Run.objects.filter(state=State.QUEUED).order_by("created", "seed")


def machines(workers: list[Worker]) -> list[Machine]:
    by_id = {
        worker.id: Machine(
            worker.id,
            worker.name,
            worker.slots,
            Inventory.model_validate(worker.inventory),
            Usage.model_validate(worker.usage),
            worker.draining,
        )
        for worker in workers
    }
    running = Run.objects.filter(state=State.RUNNING, worker__in=by_id).order_by("created", "seed")
    for job, (worker_id, gpu, requested_action) in jobs(running, "worker", "gpu", "requested_action"):
        by_id[worker_id].placed_jobs.append(PlacedJob(job, gpu, stopping=bool(requested_action)))
    return list(by_id.values())


def places() -> dict[str, int]:
    """Each queued run's place, from 1."""
    placed = Run.objects.filter(state=State.RUNNING, worker__isnull=False)
    running = Counter(placed.values_list("experiment__owner", flat=True))
    return fairness.places(waiting().values_list("id", "experiment__owner", "priority"), running)


def places_of(runs: list[Run]) -> dict[str, int]:
    """The queue's places, without reading the queue where none of `runs` is in it."""
    return places() if any(run.state == State.QUEUED for run in runs) else {}
