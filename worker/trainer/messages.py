"""The messages between a worker, its fork server and its trainers.

Each is one line of JSON, and never a pickle. Its `type` is the name of its class here.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Columns = tuple[list[int], list[float], list[float]]
"""Points of one series: their steps, values and times."""


@dataclass(kw_only=True)
class Message:
    def encode(self) -> bytes:
        return json.dumps({"type": type(self).__name__, **vars(self)}).encode() + b"\n"


# From the supervisor to a trainer: one command, and perhaps a `Stop`.


@dataclass(kw_only=True)
class Command(Message):
    code: str | None
    """The folder with the user's code."""
    trusted: bool
    """Whether `module:Name` references may be imported."""
    gpu: str = ""
    packages: str = ""
    """What was installed for the code. A trainer sets it when it restarts in that environment."""


@dataclass(kw_only=True)
class RunCommand(Command):
    run_id: str
    folder: str
    """Where snapshots are written."""
    snapshot: str | None
    """The file to resume from."""
    pause_at: int | None


@dataclass(kw_only=True)
class TrainCommand(RunCommand):
    plan: dict[str, Any]
    dataset: list[str]
    start_from: str | None


@dataclass(kw_only=True)
class ScriptCommand(RunCommand):
    spec: dict[str, Any]
    socket_folder: str
    step: int
    resumed: bool
    secrets: dict[str, str]

    @property
    def working_folder(self) -> Path:
        return Path(self.code) if self.code else Path(self.folder, "files")


@dataclass(kw_only=True)
class PlayCommand(Command):
    snapshot: str
    episodes: int
    seed: int
    video: str | None
    """The file to record a video into."""
    dataset: str | None
    """The file to record the episodes into."""
    noise: float
    env_args: dict[str, Any]


@dataclass(kw_only=True)
class ValidateCommand(Command):
    requests: list[dict[str, Any]]


@dataclass(kw_only=True)
class TryGpuCommand(Command):
    """Runs one kernel."""


@dataclass(kw_only=True)
class Stop(Message):
    """Asks the trainer to save a snapshot and stop."""


# From a trainer to its supervisor. A `Progress` goes before each of the others.


@dataclass(kw_only=True)
class Progress(Message):
    """The points since the last one. With or without any, it is the trainer's heartbeat."""

    step: int | None
    points: dict[str, Columns]
    gpu_memory: int


@dataclass(kw_only=True)
class Started(Message):
    runtime: dict[str, str]
    approximate: list[str]
    """Why this resume is not exact."""
    script_pid: int | None = None


@dataclass(kw_only=True)
class SnapshotBegun(Message):
    """The next `SnapshotSaved` holds the run as it is now, though training may go on until then."""


@dataclass(kw_only=True)
class SnapshotSaved(Message):
    path: str
    eval_return: float | None
    score: float | None = None
    """The spec's `evaluation.score`."""
    files_sha256: str = ""
    """The hash of a script's files."""


@dataclass(kw_only=True)
class Note(Message):
    """It becomes an event of the run."""

    text: str


@dataclass(kw_only=True)
class Labelled(Message):
    """What a script's logs say of its algorithm, its environment and its total of steps."""

    labels: dict[str, Any]


@dataclass(kw_only=True)
class Output(Message):
    """Text that the trainer printed. It comes on a socket of its own, as it was written."""

    text: str


# A trainer's last message is one of these.


@dataclass(kw_only=True)
class Succeeded(Message):
    early_stop: str = ""
    """Why early stopping ended the run, if it did."""


@dataclass(kw_only=True)
class Stopped(Message):
    """The trainer stopped before the end, after a `Stop` or at its `pause_at`."""


@dataclass(kw_only=True)
class Failed(Message):
    error: str
    is_fault: bool = False
    """Whether a retry may succeed."""


@dataclass(kw_only=True)
class Played(Message):
    returns: list[float]
    metrics: dict[str, float]


@dataclass(kw_only=True)
class Validated(Message):
    results: list[dict[str, Any]]


@dataclass(kw_only=True)
class GpuWorks(Message):
    name: str
    memory: int


# From the fork server to the worker.


@dataclass(kw_only=True)
class Capabilities(Message):
    """What trainers can do on this machine. The fork server sends it once, when it starts."""

    runtime: dict[str, str]
    compiler: bool
    cuda: str
    """The version of CUDA that torch is built for, if any."""
    algorithms: list[str]
    envs: list[str]


@dataclass(kw_only=True)
class Forked(Message):
    pid: int


@dataclass(kw_only=True)
class Exited(Message):
    exit_code: int


_TYPES = {
    name: value for name, value in globals().items() if isinstance(value, type) and issubclass(value, Message)
}


def decode(line: bytes) -> Message:
    fields = json.loads(line)
    return _TYPES[fields.pop("type")](**fields)
