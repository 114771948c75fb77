"""The data that passes between a worker and the server. All of it survives a round trip through JSON.

Points and returns may be NaN or infinite. `json.dumps` keeps those, where pydantic's encoder writes null.
"""

import math
import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from rlcore.core.fields import MAX_COUNT
from rlcore.core.files import file_sha256
from rlcore.snapshots.reader import SnapshotFile
from rlcore.spec.experiment import Label
from webapp.datasets.reader import DatasetSummary
from webapp.workers.inventory import Inventory

MAX_PATH_BYTES = 1000
MAX_RUN_FILES = 10_000

JobKind = Literal["run", "playback", "probe"]
# It becomes the last part of a storage key.
FileName = Annotated[str, Field(pattern=r"^\w[\w.-]*$", max_length=100)]


class ServerSettings(BaseModel):
    """What an HTTP worker learns from the server, where a Celery worker reads its own settings."""

    release: str
    lost_seconds: float
    hang_seconds: float
    stop_seconds: float


class Registration(BaseModel):
    """A worker process, as it introduces itself."""

    id: str = Field(pattern=r"^[a-z0-9]{1,12}$")
    name: str = Field(max_length=200)
    host: str = Field(max_length=255)
    release: str = Field(max_length=100)
    slots: int = Field(ge=1, le=2**16)
    inventory: Inventory
    slurm_job: str = Field("", max_length=200)


class UnclaimedJob(BaseModel, frozen=True):
    kind: JobKind
    job_id: str
    attempt: int


class HeartbeatReply(BaseModel):
    """How jobs reach an HTTP worker."""

    known: bool
    jobs: list[UnclaimedJob] = []


class Upload(BaseModel):
    """A file that an HTTP worker sends in pieces."""

    file_name: FileName
    size: int = Field(ge=0)
    version: int
    """It tells apart the files that one attempt sends under one name."""


class LeaseKey(BaseModel):
    """Identifies a lease: one holder's right to one attempt at one job."""

    kind: JobKind
    job_id: str
    attempt: int
    """The fencing token. Once the job has a later attempt, the server refuses this one's writes."""
    holder: str
    """Random, so that of two deliveries of one task only the first can claim the attempt."""


class StoredFile(BaseModel):
    key: str
    sha256: str


class StoredSnapshot(StoredFile):
    id: str
    step: int
    counts: dict[str, int]
    """How many points of each series the snapshot covers."""


class KeptFile(BaseModel):
    size: int
    sha256: str


class RunAssignment(BaseModel):
    """All that a worker needs to carry out one attempt of a run."""

    plan: dict[str, Any]
    is_script: bool
    gpu: str
    """The UUID of its GPU, or empty."""
    pause_at: int | None
    started_before: bool
    approximate: list[str]
    """Why earlier resumes were approximate."""
    running_seconds: float
    """Time that earlier attempts have used of the run's time limit."""
    snapshots: list[StoredSnapshot]
    """The snapshots that it could resume from, newest first."""
    code: StoredFile | None
    dataset: list[StoredFile]
    start_from: StoredFile | None
    files: dict[str, KeptFile]
    """What a script's earlier attempts have left, by path."""
    max_file_bytes: int
    """For all of its files together."""

    @property
    def spec(self) -> dict[str, Any]:
        return dict(self.plan["spec"])


class PlayedSnapshot(BaseModel):
    key: str
    label: str
    spec: dict[str, Any]


class PlaybackAssignment(BaseModel):
    """Episodes to play with a snapshot's policy: an evaluation, a video or additions to a dataset."""

    snapshot: PlayedSnapshot | None
    """None if it has been deleted."""
    code: StoredFile | None
    episodes: int
    seed: int
    records_video: bool
    records_dataset: bool
    noise: float
    env_args: dict[str, Any]
    max_dataset_bytes: int


class ProbeAssignment(BaseModel):
    """Specs to validate that name a user's own code, which the server never imports."""

    requests: list[dict[str, Any]]
    code: StoredFile | None


class PointColumns(BaseModel):
    """Consecutive points of one series."""

    steps: list[int] = Field(default_factory=list)
    values: list[float] = Field(default_factory=list)
    times: list[float] = Field(default_factory=list)
    """Seconds since 1970."""

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if not len(self.steps) == len(self.values) == len(self.times):
            raise ValueError("Each point needs a step, a value and a time")
        return self

    def between(self, start: int, stop: int) -> "PointColumns":
        return PointColumns(**{name: column[start:stop] for name, column in self})

    def extend(self, later: "PointColumns") -> None:
        self.steps.extend(later.steps)
        self.values.extend(later.values)
        self.times.extend(later.times)


class LivePoints(BaseModel):
    name: str
    start: int
    """The first point's index in its series."""
    points: PointColumns


class ThinnedFile(BaseModel):
    """A copy of a snapshot without its replay buffer, which takes its place once it is old."""

    file_name: FileName
    size: int
    sha256: str


class SnapshotInfo(BaseModel):
    """What the server stores about a snapshot file."""

    file_name: FileName
    size: int
    sha256: str
    step: int
    weights_sha256: str
    format_version: int
    plan: dict[str, Any]
    runtime: dict[str, str]
    counts: dict[str, int] = {}
    eval_return: float | None = None
    score: float | None = None
    thinned: bool = False
    thin_file: ThinnedFile | None = None

    @classmethod
    def of_file(
        cls, path: Path, eval_return: float | None = None, score: float | None = None, **fields: Any
    ) -> Self:
        """Describes the file at `path`. Its manifest gives the fields, unless `fields` has a `plan`."""
        if "plan" not in fields:
            wanted = {"step", "weights_sha256", "format_version", "plan", "runtime"}
            manifest = SnapshotFile(path).manifest
            fields |= manifest.model_dump(mode="json", include=wanted) | {"thinned": manifest.thinned}
        return cls(
            file_name=path.name,
            size=path.stat().st_size,
            sha256=file_sha256(path),
            eval_return=_if_finite(eval_return),
            score=_if_finite(score),
            **fields,
        )


def _if_finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


class RunProgress(BaseModel):
    step: int
    steps_per_second: float = 0
    running_seconds: float = 0


class RunStartup(BaseModel):
    """How an attempt's training began."""

    runtime: dict[str, str]
    """The device, execution mode and library versions."""
    resume: Literal["", "exact", "approximate"]
    approximate: list[str]


class ScriptLabels(BaseModel):
    """What a script's logs say. It fills only what its spec leaves open."""

    algorithm: Label | None = None
    env: Label | None = None
    steps: int | None = Field(None, ge=1, le=MAX_COUNT)


def is_file_path(path: str) -> bool:
    """Whether it stays inside the folder that it is downloaded into, on any system."""
    parts = path.split("/")
    is_plain = path.isprintable() and "\\" not in path and not re.match(r"[A-Za-z]:", path)
    return is_plain and len(path.encode()) <= MAX_PATH_BYTES and not {"", ".", ".."} & set(parts)


class FileChange(BaseModel):
    """With neither an uploaded file nor a reason for leaving it out, the script has deleted it."""

    path: str = Field(max_length=MAX_PATH_BYTES)
    size: int = Field(0, ge=0)
    sha256: str = Field("", max_length=64)
    file_name: FileName | None = None
    left_out: str = ""

    @model_validator(mode="after")
    def _check_path(self) -> Self:
        if self.file_name and not is_file_path(self.path):
            raise ValueError("A file's path must be relative, and stay inside its folder")
        return self


class WriteBatch(BaseModel):
    """What an attempt has produced since its last write. It is stored whole, and once."""

    points: dict[str, PointColumns] = {}
    log: str = ""
    notes: list[str] = []
    """Each becomes an event of the run."""
    snapshots: list[SnapshotInfo] = []
    """Their files are uploaded already."""
    files: list[FileChange] = []
    labels: ScriptLabels | None = None
    startup: RunStartup | None = None
    progress: RunProgress | None = None


class Outcome(StrEnum):
    """How an attempt of a run ended."""

    SUCCEEDED = "succeeded"
    FAILED = "failed"
    STOPPED = "stopped"
    """It saved and stopped, as it was asked to."""
    FAULT = "fault"
    """It was killed, hung or lost, so a retry may succeed."""


class AttemptResult(BaseModel):
    outcome: Outcome
    message: str = ""


class RecordedDataset(BaseModel):
    """The uploaded file of episodes that a playback recorded."""

    size: int
    sha256: str
    summary: DatasetSummary


class PlaybackResult(BaseModel):
    type: Literal["playback"] = "playback"
    returns: list[float]
    metrics: dict[str, float] = {}
    dataset: RecordedDataset | None = None


class ProbeResult(BaseModel):
    type: Literal["probe"] = "probe"
    results: list[dict[str, Any]]


class JobFailure(BaseModel):
    type: Literal["failure"] = "failure"
    error: str


class JobInterruption(BaseModel):
    """The job was cut short, and goes back to the queue."""

    type: Literal["interruption"] = "interruption"
    cause: str
    is_fault: bool
    """Whether it counts against the limit on retries. A worker's shutdown does not."""


ShortJobResult = PlaybackResult | ProbeResult | JobFailure | JobInterruption
