"""Has a trainer process validate specs that name a user's own code."""

from rlcore.planning.validation import ValidationRequest
from webapp.worker_interface.payloads import ProbeAssignment, ProbeResult
from worker import downloads, short_jobs
from worker.context import WorkerContext
from worker.job_client import JobClient
from worker.trainer.messages import ValidateCommand, Validated


def probe(context: WorkerContext, probe_id: str, attempt: int) -> None:
    job = JobClient(context.server, "probe", probe_id, attempt, context.give_up)
    short_jobs.supervise(context, job, job.server.claim_probe, _validate)


def _validate(probe: ProbeAssignment, runner: short_jobs.ShortJobRunner) -> ProbeResult:
    sha256 = ValidationRequest.model_validate(probe.requests[0]).spec.get("code")
    code = downloads.code(runner.job, sha256, probe.code, runner.folder)
    command = ValidateCommand(code=code, trusted=True, requests=probe.requests)
    return ProbeResult(results=runner.run(command, Validated).results)
