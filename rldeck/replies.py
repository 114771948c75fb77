"""The objects that the client returns. Fields of a reply that a class does not declare are attributes too."""

from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

RunState = Literal["queued", "running", "paused", "succeeded", "failed", "cancelled"]


class Reply(BaseModel):
    model_config = ConfigDict(extra="allow", frozen=True, ser_json_inf_nan="strings")


class RunSummary(Reply):
    id: str
    seed: int | None
    state: RunState


class Run(RunSummary):
    kind: Literal["train", "script", "external"]
    name: str
    experiment: str
    step: int
    steps: int | None
    attempt: int
    error: str | None
    lost: bool = False
    """Whether a tracked run has failed by falling silent. It revives if it reports again."""
    reason: str | None
    requested_action: str | None = None
    """What the run does after its next snapshot: `pause`, `cancel` or `requeue`."""
    wish: str | None = Field(None, repr=False)
    """An older name of `requested_action`."""
    resume: Literal["exact", "approximate"] | None
    eval_return: float | None
    eval_success: float | None = None
    tags: list[str]
    spec: dict[str, Any]
    created: datetime


class Experiment(Reply):
    id: str
    name: str
    spec: dict[str, Any]
    runs: list[RunSummary]
    warnings: list[str] = []


class RunEvent(Reply):
    kind: str
    message: str
    step: int
    time: datetime


class RunFile(Reply):
    path: str
    size: int
    sha256: str


class Snapshot(Reply):
    id: str
    run: str | None
    step: int
    size: int
    sha256: str
    weights_sha256: str
    eval_return: float | None
    pinned: bool
    score: float | None = None
    thinned: bool = False
    """Whether its replay buffer has been dropped."""
    notes: list[str] = []
    """What to know of a model that another library trained."""


class Playback(Reply):
    """Episodes that a worker ran with a snapshot's policy, for an evaluation, a video or a dataset."""

    id: str
    state: RunState
    step: int
    returns: list[float]
    error: str | None
    metrics: dict[str, float] = {}
    """The means of `success`, `shaped_return` and the keys of `log_info`, where it has them."""


class Dataset(Reply):
    name: str
    env: str | None
    observation_space: str
    action_space: str
    episodes: int
    steps: int
    size: int


class PolicyVersion(Reply):
    version: int
    sha256: str
    step: int
    source: str


class Policy(Reply):
    """A published policy: a name, and the version that it points to."""

    name: str
    dataset: str
    current: PolicyVersion | None
    follows: str | None


class Worker(Reply):
    id: str
    name: str
    slots: int
    draining: bool
    running: list[RunSummary]
    """The worker's runs that you may see."""
    busy: int = 0
    release_mismatch: str | None = None
    """Why the worker gets no runs, if its release is not the server's."""
    misfit: str | None = Field(None, repr=False)
    """An older name of `release_mismatch`."""


class Trial(Reply):
    number: int
    rank: int | None
    state: Literal["waiting", "running", "judged", "stopped", "complete", "failed", "skipped"]
    values: dict[str, Any]
    experiment: str | None
    score: float | None
    step: int
    error: str | None


class SweepSummary(Reply):
    id: str
    name: str
    state: Literal["running", "paused", "finished"]
    reason: str | None
    method: str
    planned_trials: int
    counts: dict[str, int]


class Sweep(SweepSummary):
    steps_taken: int
    unpruned_steps: int | None
    best: list[Trial]
    confirmations: list[Trial]
    importance: dict[str, float]
    trials: list[Trial]


class SweepSize(Reply):
    trials: int
    runs: int
    steps: int | None
    unpruned_steps: int | None
    skipped: list[str]


class BenchmarkSummary(Reply):
    id: str
    name: str
    state: Literal["running", "ended"]
    counts: dict[str, int]
    seeds: list[int]


class Benchmark(BenchmarkSummary):
    variants: list[str]
    envs: list[str]
    cells: list[dict[str, Any]]
    statistics: dict[str, Any]
    differences: list[dict[str, Any]]
    """For each pair: `method`, `over`, `probability`, `p_value`, `supported` and `more_seeds`."""
    scoring: dict[str, str]


class Metric(NamedTuple):
    """One metric of one run. Times are seconds since 1970."""

    steps: "NDArray[np.int64]"
    values: "NDArray[np.float64]"
    times: "NDArray[np.float64]"
