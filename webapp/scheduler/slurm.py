"""Tells `rldeck slurm` how many jobs the waiting work needs, and keeps its report for the Workers page."""

import sys
from datetime import timedelta

from django.db.models.functions import Now

from webapp.code import probes
from webapp.code.models import Probe
from webapp.jobs.models import State
from webapp.runs import playbacks
from webapp.runs.models import Playback
from webapp.scheduler import placement, queue
from webapp.worker_interface.slurm import JobSize, SlurmDemand, SlurmReport
from webapp.workers.inventory import Gpu, Inventory
from webapp.workers.models import SlurmSubmitter, Worker, WorkerToken

# Long enough for a restart, or runs would meanwhile resume approximately on other machines.
GRACE = timedelta(minutes=2)


def record_report(token: WorkerToken, report: SlurmReport) -> SlurmDemand:
    submitter = token.slurm_submitters.filter(name=report.name).first() or SlurmSubmitter(token=token)
    job_ids = {job.id for job in report.jobs} | {job["id"] for job in submitter.jobs}
    workers = token.workers.filter(slurm_job__in=job_ids).order_by("started")
    started = set(workers.values_list("slurm_job", flat=True))
    if submitter.instance != report.instance:
        # It has restarted, perhaps to ask for other jobs, or after packages were installed.
        submitter.slots = submitter.inventory = None
    elif latest := workers.exclude(
        slurm_job__in=[job["id"] for job in submitter.jobs if job["started"]]
    ).last():
        submitter.slots, submitter.inventory = latest.slots, latest.inventory
    if report.size and not submitter.inventory:
        submitter.slots, submitter.inventory = report.size.slots, _inventory(report.size).model_dump()
    for field in ("name", "instance", "host", "max_jobs", "problem"):
        setattr(submitter, field, getattr(report, field))
    submitter.jobs = [dict(job) | {"started": job.id in started} for job in report.jobs]
    submitter.reported = Now()
    submitter.expires = Now() + GRACE + timedelta(seconds=2 * report.poll_seconds)
    submitter.save()
    return SlurmDemand(needed=_jobs_needed(submitter), started=sorted(started))


def _inventory(size: JobSize) -> Inventory:
    gpus = [Gpu(uuid=str(index), name="", memory=sys.maxsize) for index in range(size.gpus)]
    return Inventory(cpus=size.cpus, memory=size.memory or sys.maxsize, gpus=gpus, compiler=True)


def _jobs_needed(submitter: SlurmSubmitter) -> int:
    awaited = queue.awaited_machine(submitter)
    online = list(Worker.objects.responsive().same_release().select_related("token"))
    # A run with no reason to wait has yet to be looked at, and may be about to start.
    runs = [job for job, _ in queue.jobs(queue.waiting().exclude(reason=""))]
    at_most = submitter.max_jobs if submitter.slots else 1
    for_runs = placement.copies_needed(runs, [*queue.machines(online), awaited], awaited, at_most)
    return for_runs or int(_has_short_job_without_a_worker(submitter))


def _has_short_job_without_a_worker(submitter: SlurmSubmitter) -> bool:
    to_probe = set(Probe.objects.filter(state=State.QUEUED).values_list("project", flat=True))
    to_play = Playback.objects.filter(state=State.QUEUED, snapshot__isnull=False).exclude(
        reason__in=["", playbacks.WAITS_ITS_TURN]
    )
    return any(
        submitter.token.serves(project) and not probes.has_worker(project) for project in to_probe
    ) or any(
        playbacks.slurm_can_play(submitter, project, spec)
        for project, spec in to_play.values_list("snapshot__project", "snapshot__plan__spec")
    )
