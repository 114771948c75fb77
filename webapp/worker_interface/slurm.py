"""What `rldeck slurm` tells the server about its jobs, and what it hears back."""

from typing import Annotated

from pydantic import BaseModel, Field

Line = Annotated[str, Field(max_length=200, pattern=r"^[^\x00]*$")]


class SlurmJob(BaseModel):
    id: Line
    state: Line
    """As squeue gives it, such as PENDING or RUNNING."""
    reason: Line = ""
    """Slurm's reason for a pending job, such as Priority or Resources."""


class JobSize(BaseModel):
    """What Slurm will give each job. The server goes by it until one of their workers has reported."""

    slots: int = Field(ge=1)
    cpus: int = Field(ge=1)
    memory: int | None = None
    """Bytes, or None if Slurm does not say."""
    gpus: int = Field(0, ge=0, le=1024)


class SlurmReport(BaseModel):
    name: Line
    """The jobs' name in Slurm. With the token, it identifies this set of jobs across restarts."""
    instance: Line
    """Random for each `rldeck slurm` process, as the next may ask for other jobs."""
    host: Line
    poll_seconds: float = Field(gt=0, le=3600)
    max_jobs: int = Field(ge=1)
    jobs: list[SlurmJob]
    size: JobSize | None = None
    """None until a job has been submitted."""
    problem: str = Field("", max_length=10_000, pattern=r"^[^\x00]*$")
    """Why no job is being submitted for now, with the output of the last that failed."""


class SlurmDemand(BaseModel):
    needed: int
    """How many jobs the waiting work needs, besides those in `started`."""
    started: list[str]
    """The jobs of this report and the one before whose workers have registered, even if they have ended."""
