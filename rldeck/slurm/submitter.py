"""Keeps as many worker jobs in Slurm's queue as the server needs.

Slurm's queue is the only record of the jobs. So a restart loses none, and a job is counted even if the answer
to its sbatch was lost.
"""

import logging
import re
import socket
import threading
import time
import uuid
from typing import NamedTuple

from rldeck.errors import CommandError
from rldeck.slurm.backoff import Backoff
from rldeck.slurm.batch_script import FILE_PATTERN, BatchScript
from rldeck.slurm.client import FORGOTTEN, Job, SlurmClient, SlurmError
from rldeck.slurm.folder import JobFolder
from webapp.core.datafolder import write_private
from webapp.core.errors import Unavailable
from webapp.worker_interface.slurm import JobSize, SlurmDemand, SlurmJob, SlurmReport
from worker.http_connection import HttpConnection

log = logging.getLogger(__name__)

MAX_SUBMISSIONS_PER_POLL = 20
# To learn the size of a first job, and to show new ones on the Workers page.
FOLLOW_UP_SECONDS = 2
# A job that lasts this long shows that the earlier failures are over.
HEALTHY_SECONDS = 600
FAILED_STATES = ("FAILED", "OUT_OF_MEMORY", "NODE_FAIL", "BOOT_FAIL")
MAX_LINE, MAX_PROBLEM = 200, 10_000


class SubmitterOptions(NamedTuple):
    max_jobs: int
    slots: int | None
    poll_seconds: float


class Submitter:
    def __init__(
        self,
        folder: JobFolder,
        script: BatchScript,
        slurm: SlurmClient,
        connection: HttpConnection,
        token: str,
        options: SubmitterOptions,
    ) -> None:
        self._folder, self._script, self._slurm, self._connection = folder, script, slurm, connection
        self._token, self._options = token, options
        self._instance = uuid.uuid4().hex
        self._backoff = Backoff(2 * options.poll_seconds)
        self._jobs: dict[str, Job] = {}
        """The jobs that are in the queue, and those whose end has yet to be looked at."""
        self._registered_at: dict[str, float] = {}
        self._cancelled: set[str] = set()
        self._size: JobSize | None = None
        self._last_surplus = 0
        self._is_prepared = self._is_idle = False
        self._obstacle = self._outage = ""

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            submitted = False
            try:
                submitted = self._poll()
                if self._outage:
                    log.info("The server answers again.")
                self._outage = ""
            except Unavailable as error:
                if not self._outage:
                    log.warning("%s\nThe jobs stay as they are until it answers.", error)
                self._outage = str(error)
            seconds = self._options.poll_seconds
            stop.wait(min(seconds, FOLLOW_UP_SECONDS) if submitted else seconds)

    def _poll(self) -> bool:
        """Returns whether it submitted a job."""
        # With no job and no work, slurmctld is left in peace.
        if self._is_idle and not self._report().needed:
            return False
        self._is_idle = False
        try:
            self._list_jobs()
        except SlurmError as error:
            self._set_obstacle(f"Cannot list the jobs, so none is submitted for now: {error}")
            self._report()
            return False
        demand = self._report()
        if not self._is_prepared:
            self._prepare()
        self._note_registrations(demand.started)
        self._review_ended_jobs()
        self._is_idle = not (self._jobs or demand.needed or self._obstacle or self._backoff.failure)

        # A job that was requeued is pending again, although it once had a worker.
        coming = [job for job in self._jobs.values() if job.is_pending or job.id not in self._registered_at]
        coming = [job for job in coming if job.state != "COMPLETING"]
        if outdated := [job for job in coming if job.is_pending and job.script != self._script.path]:
            self._cancel(outdated, "was submitted with other options")
        missing = min(demand.needed - len(coming), self._options.max_jobs - len(self._jobs))
        self._cancel_surplus(-missing)
        return not self._obstacle and self._submit(self._backoff.allowed(missing, len(coming)))

    def _list_jobs(self) -> None:
        # The user may have other jobs of this name.
        listed = [job for job in self._slurm.list_jobs(self._folder.name) if job.script.match(FILE_PATTERN)]
        ours = {job.id: job for job in listed if job.script.parent == self._folder.path}
        self._jobs = {id: ours.get(id, Job(id, FORGOTTEN)) for id in self._jobs}
        self._jobs |= {id: job for id, job in ours.items() if not job.has_ended}
        for job in ours.values():
            if job.script == self._script.path and job.state in ("PENDING", "RUNNING"):
                slots = self._options.slots or job.cpus
                self._size = JobSize(slots=slots, cpus=job.cpus, memory=job.memory, gpus=job.gpus)
        # No lock keeps out a copy with another data folder.
        if other := next((job for job in listed if job.id not in ours and not job.has_ended), None):
            self._set_obstacle(
                f"Another rldeck slurm, in {other.script.parent}, has jobs named {self._folder.name}. "
                "None is submitted until they have ended. To run both, choose another --name."
            )
        else:
            self._set_obstacle("")

    def _set_obstacle(self, obstacle: str) -> None:
        if obstacle != self._obstacle:
            log.warning("%s", obstacle or "Jobs can be submitted again.")
        self._obstacle = obstacle

    def _report(self) -> SlurmDemand:
        # A job that has ended is there only to learn whether its worker ever registered.
        settled = self._registered_at.keys() | self._cancelled
        jobs = [
            SlurmJob(id=job.id, state=job.state, reason=job.reason[:MAX_LINE])
            for job in self._jobs.values()
            if not (job.has_ended and job.id in settled)
        ]
        report = SlurmReport(
            name=self._folder.name,
            instance=self._instance,
            host=socket.gethostname()[:MAX_LINE],
            poll_seconds=self._options.poll_seconds,
            max_jobs=self._options.max_jobs,
            jobs=jobs,
            size=self._size,
            problem=(self._obstacle or self._backoff.failure)[:MAX_PROBLEM],
        )
        return self._connection.call("report_slurm", report, SlurmDemand)

    def _prepare(self) -> None:
        """Waits for the server's first answer, so that a mistyped token spoils no job that is pending."""
        write_private(self._folder.token, self._token)
        self._script.write()
        try:
            self._slurm.test(self._script.sbatch_arguments)
        except SlurmError as error:
            # slurmctld's other refusals may pass, as a limit on jobs or a drained partition does.
            if not re.search(r"allocation failure: (?!.*invalid)|gave no answer", str(error), re.IGNORECASE):
                raise CommandError(f"sbatch refuses these arguments:\n{error}") from None
            log.warning("At present Slurm would refuse such a job: %s", error)
        self._is_prepared = True
        log.info(
            "Keeping up to %d jobs named %s for %s. Their output goes to %s.",
            *(self._options.max_jobs, self._folder.name, self._connection.url, self._folder.path),
        )

    def _note_registrations(self, started: list[str]) -> None:
        for job_id in started:
            if job_id in self._jobs and job_id not in self._registered_at:
                log.info("Job %s has its worker.", job_id)
                self._registered_at[job_id] = time.monotonic()
                self._backoff.record_registration()

    def _review_ended_jobs(self) -> None:
        failures = []
        for job in (ended := [job for job in self._jobs.values() if job.has_ended]):
            del self._jobs[job.id]
            registered_at = self._registered_at.pop(job.id, None)
            ending = f"Job {job.id} ended" + ("" if job.state == FORGOTTEN else f" as {job.state}")
            if registered_at is None:
                if job.id not in self._cancelled:
                    failures.append((job, f"{ending} before its worker reached the server."))
            elif job.state not in FAILED_STATES:
                log.info("%s.", ending)
                self._backoff.reset()
            else:
                if time.monotonic() - registered_at > HEALTHY_SECONDS:
                    self._backoff.reset()
                failures.append((job, f"{ending}."))
            self._cancelled.discard(job.id)
        for job, ending in failures:
            self._backoff.record_failed_job(f"{ending} {self._folder.describe_output(job.id)}")
        if ended:
            self._folder.prune_outputs(self._jobs)

    def _cancel_surplus(self, surplus: int) -> None:
        # Only what two polls agree on, to keep a place in the queue between a sweep's trials.
        count, self._last_surplus = min(surplus, self._last_surplus), surplus
        pending = [job for job in self._jobs.values() if job.is_pending and job.script == self._script.path]
        if count > 0 and pending:
            self._cancel(pending[-count:], "is no longer needed")
            self._last_surplus = 0

    def _cancel(self, jobs: list[Job], reason: str) -> None:
        # Beforehand, as scancel may fail and still have cancelled them.
        self._cancelled.update(job.id for job in jobs)
        for job in jobs:
            log.info("Cancelling pending job %s, which %s.", job.id, reason)
        try:
            self._slurm.cancel_pending([job.id for job in jobs])
        except SlurmError as error:
            log.warning("%s", error)

    def _submit(self, missing: int) -> bool:
        for number in range(min(missing, MAX_SUBMISSIONS_PER_POLL)):
            try:
                job_id = self._slurm.submit(self._script.sbatch_arguments)
            except SlurmError as error:
                self._backoff.record_refusal(f"Slurm did not take a job: {error}")
                return number > 0
            log.info("Submitted job %s.", job_id)
            self._jobs[job_id] = Job(job_id, "PENDING", script=self._script.path)
        return missing > 0
