"""Reads the queue and the workers from the database, in the shapes that placement takes."""

import json
import math
import sys
from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import Any

from django.db.models import Max, QuerySet, TextField
from django.db.models.functions import Cast

from rlcore.planning.needs import Needs
from webapp.jobs.models import State
from webapp.runs.models import Run, Snapshot
from webapp.scheduler import fairness
from webapp.scheduler.machines import MIN_FREE_DISK, Machine, PlacedJob, RunRequest
from webapp.workers import time_limits
from webapp.workers.inventory import Gpu, Inventory, Usage
from webapp.workers.models import SlurmSubmitter, Worker

ANY_GPU = Gpu(uuid="any", name="", memory=sys.maxsize)


def jobs(runs: QuerySet[Run], *extra: str) -> Iterator[tuple[RunRequest, Any]]:
    """Each run as a job, with the values of the `extra` fields."""
    # As text, so that what a thousand seeds share is decoded once.
    texts = Cast("experiment__needs", TextField()), Cast("runtime", TextField())
    decoded = cache(_decoded)
    sizes = _large_snapshots()
    rows = runs.values_list(
        "id", "experiment__owner", "experiment__project", "priority", "steps", *texts, *extra
    )
    for run_id, owner, project, priority, steps, needs, runtime, *rest in rows:
        size = sizes.get(run_id, 0)
        seconds = time_limits.seconds_to_resume(size)
        # In whole steps, so that runs with snapshots of about one size are of one kind.
        disk = (math.ceil(size / MIN_FREE_DISK) + 1) * MIN_FREE_DISK
        job = RunRequest(run_id, owner, priority, *decoded(needs, steps, runtime), project, seconds, disk)
        yield job, rest


def _large_snapshots() -> dict[str, int]:
    """The size of each queued run's largest snapshot, where it is enough to delay a resume."""
    large = Snapshot.objects.filter(run__state=State.QUEUED, size__gt=time_limits.TYPICAL_BYTES_PER_SECOND)
    return dict(large.order_by().values_list("run").annotate(Max("size")))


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
            projects=worker.token.project_ids if worker.token else None,
        )
        for worker in workers
    }
    running = Run.objects.filter(state=State.RUNNING, worker__in=by_id).order_by("created", "seed")
    for job, (worker_id, gpu, requested_action) in jobs(running, "worker", "gpu", "requested_action"):
        by_id[worker_id].placed_jobs.append(PlacedJob(job, gpu, stopping=bool(requested_action)))
    return list(by_id.values())


def awaited_machine(submitter: SlurmSubmitter) -> Machine:
    """Stands for its next jobs, so that a run between two jobs does not resume approximately elsewhere."""
    unknown = Inventory(cpus=sys.maxsize, memory=sys.maxsize, gpus=[ANY_GPU], compiler=True)
    return Machine(
        f"slurm-{submitter.pk}",
        submitter.name,
        submitter.slots or sys.maxsize,
        Inventory.model_validate(submitter.inventory) if submitter.inventory else unknown,
        projects=submitter.token.project_ids,
        awaited=submitter.waiting_reason,
    )


def places() -> dict[str, int]:
    """Each queued run's place, from 1."""
    placed = Run.objects.filter(state=State.RUNNING, worker__isnull=False)
    running = Counter(placed.values_list("experiment__owner", flat=True))
    return fairness.places(waiting().values_list("id", "experiment__owner", "priority"), running)


def places_of(runs: list[Run]) -> dict[str, int]:
    """The queue's places, without reading the queue where none of `runs` is in it."""
    return places() if any(run.state == State.QUEUED for run in runs) else {}
