"""The shapes of requests and replies."""

from datetime import datetime
from typing import Annotated, Any, Generic, Literal, Self, TypeVar

from django.db.models import prefetch_related_objects
from ninja import Schema
from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field

from rlcore.core.fields import Count, StrictModel
from webapp.exchange.importing import ImportedRun, PassedOverFile
from webapp.jobs.models import State
from webapp.runs import listing
from webapp.runs.corrections import Correction
from webapp.runs.labels import RunLabels
from webapp.runs.models import Experiment, Run
from webapp.scheduler import queue
from webapp.workers.inventory import Inventory, Usage

Item = TypeVar("Item")
Text = Annotated[str | None, BeforeValidator(lambda text: text or None)]
Number = float | Literal["NaN", "Infinity", "-Infinity"]


Action = Literal["pause", "cancel", "requeue"]


def _deprecated(name: str, **options: Any) -> Any:
    """A reply field under its older name, with the value of the field `name`."""
    return Field(
        validation_alias=name,
        description=f"Deprecated name of `{name}`.",
        json_schema_extra={"deprecated": True},
        **options,
    )


class Pagination(Schema):
    limit: int = Field(100, ge=1, le=1000)
    offset: int = Field(0, ge=0, le=10**9)

    def of(self, items: Any) -> dict[str, Any]:
        """One page of a list or a query."""
        count = len(items) if isinstance(items, list) else items.count()
        return {"items": list(items[self.offset : self.offset + self.limit]), "count": count}


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    count: int


class FromAttributes(BaseModel):
    model_config = ConfigDict(from_attributes=True)


class FieldProblem(BaseModel):
    field: str
    message: str


class ProblemOut(BaseModel):
    type: str
    title: str
    status: int
    detail: str
    errors: list[FieldProblem]
    traceback: str | None = Field(None, description="Traceback of a user's own code.")


class RunBrief(FromAttributes):
    id: str
    seed: int | None
    state: State


class ExperimentOut(BaseModel):
    id: str
    name: str
    notes: str
    project: str
    owner: str
    created: datetime
    spec: dict[str, Any]
    warnings: list[str]
    runs: list[RunBrief]

    @classmethod
    def of(cls, experiment: Experiment) -> Self:
        return cls(
            id=experiment.id,
            name=experiment.name,
            notes=experiment.notes,
            project=experiment.project.name,
            owner=experiment.owner.username,
            created=experiment.created,
            spec=experiment.spec,
            warnings=experiment.warnings,
            runs=[RunBrief.model_validate(run) for run in experiment.runs_in_order()],
        )


class RunOut(RunBrief):
    kind: Literal["train", "script", "external"]
    step: int
    steps: int | None
    step_unit: str
    attempt: int
    error: str | None
    lost: bool = Field(
        description="Whether an external run has failed by falling silent. A report revives it."
    )
    resume: Literal["exact", "approximate"] | None
    spec: dict[str, Any]
    name: str
    notes: str
    tags: list[str]
    experiment: str
    project: str
    owner: str
    created: datetime
    priority: int
    requested_action: Action | None = Field(description="Requested action, which follows its next snapshot.")
    wish: Action | None = _deprecated("requested_action")
    reason: str | None = Field(description="Reason for waiting, or for being asked to stop.")
    place: int | None = Field(description="Queue position, from 1.")
    worker: str | None = Field(description="Worker that runs it, or last did.")
    runtime: dict[str, str] = Field(description="Device, execution mode and library versions.")
    approximate: list[str] = Field(description="Reasons why it may differ from an uninterrupted run.")
    seconds_left: float | None
    eval_return: float | None = Field(
        description="Latest evaluation return. Null once any return was not finite."
    )
    eval_success: float | None = Field(description="Latest evaluation's success rate, if it has one.")

    @classmethod
    def all_of(cls, runs: list[Run]) -> list[Self]:
        """The replies for runs from `listing.runs`."""
        places = queue.places_of(runs)
        prefetch_related_objects(runs, "tags")
        rates = listing.success_rates([run.id for run in runs])
        return [cls._of(run, places.get(run.id), rates.get(run.id)) for run in runs]

    @classmethod
    def _of(cls, run: Run, place: int | None, eval_success: float | None) -> Self:
        related = {
            "name": run.label,
            "notes": run.notes,
            "tags": [tag.name for tag in run.tags.all()],
            "experiment": run.experiment_id,
            "project": run.project.name,
            "owner": run.experiment.owner.username,
            "worker": run.worker and run.worker.name,
            "place": place,
            "eval_success": eval_success,
        }
        fields = {name: getattr(run, name) for name in cls.model_fields.keys() - {*related, "wish"}}
        return cls.model_validate(
            {name: None if value == "" else value for name, value in fields.items()} | related
        )


class RunChange(RunLabels, Correction):
    priority: Count | None = Field(None, ge=-1000, le=1000)


class TrashedOut(RunBrief):
    name: str = Field(validation_alias=AliasChoices("label", "name"))
    deleted: datetime
    purged_at: datetime


class ImportedRunOut(ImportedRun):
    run: RunOut | None


class ImportReportOut(BaseModel):
    runs: list[ImportedRunOut]
    passed_over: list[PassedOverFile]


class ImportOut(ImportReportOut):
    run: RunOut
    outcome: Literal["created", "extended", "unchanged"]
    points: int = Field(description="Number of points added.")
    notes: list[str]


class EventOut(FromAttributes):
    kind: str
    message: str
    step: int
    attempt: int
    time: datetime


class LogOut(BaseModel):
    text: str
    cursor: int


class FileOut(FromAttributes):
    path: str = Field(description="Path, relative to the script's working folder.")
    size: int
    sha256: str


class LeftOutFileOut(FromAttributes):
    path: str
    size: int
    reason: str = Field(validation_alias=AliasChoices("left_out", "reason"))


class FilesOut(Page[FileOut]):
    left_out: list[LeftOutFileOut] = Field(description="What was not kept, and why.")


class BatchOut(BaseModel):
    counts: dict[str, int] = Field(description="Length of each series that was sent.")
    refused: dict[str, str] = Field(description="Reason for each series that was not stored.")
    silence_seconds: float = Field(description="Silence after which a run that sends heartbeats is lost.")


class SeriesOut(FromAttributes):
    name: str
    count: int


class CountOut(BaseModel):
    count: int = Field(description="Length of the series.")


class MetricsOut(BaseModel):
    steps: list[int]
    values: list[Number]
    times: list[float] = Field(description="Wall times, in seconds since 1970.")
    count: int = Field(description="Length of the whole series.")


class SnapshotOut(FromAttributes):
    id: str
    run: str | None = Field(validation_alias=AliasChoices("run_id", "run"))
    step: int
    size: int
    sha256: str
    weights_sha256: str
    eval_return: float | None
    score: float | None = Field(description="Value of the spec's `evaluation.score`, which picks the best.")
    pinned: bool
    thinned: bool = Field(description="Whether its replay buffer has been dropped. A fork refills it.")
    notes: list[str] = Field(description="What to know of a model that another library trained.")
    created: datetime


class SnapshotChange(StrictModel):
    pinned: bool


class PlaybackOut(FromAttributes):
    id: str
    run: str | None = Field(validation_alias=AliasChoices("run_id", "run"))
    snapshot: str | None = Field(validation_alias=AliasChoices("snapshot_id", "snapshot"))
    step: int
    episodes: int
    seed: int
    records_video: bool
    filmed: bool = _deprecated("records_video")
    dataset: Text = Field(description="Dataset that it records into.")
    state: State
    reason: Text = Field(description="Reason for waiting.")
    error: Text
    returns: list[Number] = Field(description="Return of each episode, once it has succeeded.")
    metrics: dict[str, Number] = Field(
        description="Means of success, shaped_return and the keys of log_info."
    )
    env_args: dict[str, Any]
    created: datetime


class StorageOut(BaseModel):
    snapshots: int
    used_bytes: int
    file_bytes: int = Field(description="Size of the files that scripts have left, apart from snapshots.")
    free_bytes: int | None


class UsageOut(Usage):
    hears_redis: bool = _deprecated("redis_reachable", default=True)


class WorkerOut(FromAttributes):
    id: str
    name: str
    host: str
    slots: int
    draining: bool
    heartbeat: datetime
    inventory: Inventory
    usage: UsageOut
    release: Text
    release_mismatch: Text = Field(description="Reason why it gets no runs, if its release differs.")
    misfit: Text = _deprecated("release_mismatch")
    busy: int = Field(description="Number of slots in use.")
    running: list[RunBrief] = Field(description="Runs on it that you may see.")


class PresetOut(BaseModel):
    steps: int
    params: dict[str, Any]


class AlgorithmOut(BaseModel):
    name: str
    summary: str
    step_unit: str
    action_spaces: list[str]
    params: dict[str, Any] = Field(description="JSON Schema of its hyperparameters.")
    presets: dict[str, PresetOut]


class EnvironmentOut(BaseModel):
    name: str
    install: str | None = Field(description="Install command, if it needs a missing package.")


class CheckOut(BaseModel):
    warnings: list[str]
    spec: dict[str, Any]
    observation_space: Text
    action_space: Text
    params_schema: dict[str, Any] | None = Field(description="JSON Schema of the hyperparameters.")


class CodeOut(FromAttributes):
    sha256: str = Field(description="Hash by which a spec's `code` names it.")
    size: int
    files: list[tuple[str, int]]
    commit: Text
    diff: Text


class CodeLimitsOut(BaseModel):
    max_bytes: int = Field(description="Size limit, unpacked.")
    max_files: int
