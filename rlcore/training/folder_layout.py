"""The files of a training folder. It loads no torch, since importing a folder reads them too."""

from pathlib import Path
from typing import Annotated, Literal, NamedTuple, TypeVar

from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from rlcore.core.errors import RLCoreError
from rlcore.core.fields import MAX_COUNT
from rlcore.snapshots.manifest import Reason
from rlcore.snapshots.reader import SnapshotFile
from rlcore.spec.experiment import ExperimentSpec, Label

# In the folder. Each is written once and never changed, so the tasks of a job array need no lock for them.
SPEC_FILE, INFO_FILE, START_FILE = "spec.json", "folder.json", "start_from.zip"
# In a seed's folder, beside its snapshots. Only the process that trains the seed writes there.
RECORD_FILE, METRICS_FILE, CODE_FILE = "run.json", "metrics.csv", "code.zip"

METRICS_HEADER = b"name,step,value,time\n"

Model = TypeVar("Model", bound=BaseModel)
Step = Annotated[int, Field(ge=0, le=MAX_COUNT)]
SnapshotNumber = Annotated[int, Field(ge=1, le=10**9)]


class FolderInfo(BaseModel):
    """`folder.json`, which a folder of release 0.2.0 lacks."""

    id: Label
    """Random. A server knows the folder by it, wherever it is copied to."""
    dataset: str | None = None
    """The absolute path of the spec's dataset."""


class SavedSnapshot(NamedTuple):
    step: Step
    number: SnapshotNumber
    score: FiniteFloat | None = None


class RunRecord(BaseModel):
    """`run.json`: what a seed's snapshots cannot say, or could no longer once they are deleted."""

    steps: Step = Field(ge=1, description="Total steps, which an extension raises.")
    final_step: Step | None = Field(None, description="Step at which it succeeded, if it has.")
    stopped_early: Reason = Field("", description="Why the spec's stopping ended it, if it did.")
    ignores_stopping: bool = Field(False, description="Whether it was extended after an early stop.")
    error: Reason = Field("", description="Why it last failed, if it did.")
    resume: Literal["", "exact", "approximate"] = ""
    approximate: list[Reason] = []
    snapshots: list[SavedSnapshot] = Field([], description="Each one's step, number and score.")

    def add_reasons(self, reasons: list[str]) -> None:
        """Once approximate, always: a fall back to an older snapshot does not take it away."""
        self.approximate = list(dict.fromkeys([*self.approximate, *reasons]))
        self.resume = "approximate" if self.approximate else self.resume

    def catch_up(self, newest: SnapshotFile) -> None:
        """Takes the run's end from its newest snapshot, as a kill can come between writing the two."""
        manifest = newest.manifest
        self.add_reasons(manifest.approximate)
        self.stopped_early = ""
        if manifest.step < self.steps == manifest.plan.spec.steps and manifest.plan.spec.stopping.is_set:
            self.stopped_early = newest.section("loop")["watch"]["verdict"]
        self.final_step = manifest.step if self.stopped_early or manifest.step >= self.steps else None


def is_training_folder(folder: Path) -> bool:
    """Other tools write a `spec.json` and seeds' folders too, so it takes a file that only we write."""
    ours = (INFO_FILE, "seed-*/step-*.zip")
    return (folder / SPEC_FILE).is_file() and any(next(folder.glob(pattern), None) for pattern in ours)


def seed_folder(folder: Path, seed: int) -> Path:
    return folder / f"seed-{seed}"


def seeds_in(folder: Path) -> list[int]:
    return list(_numbered(folder, "seed-", ""))


def snapshots_in(seed_path: Path) -> dict[int, Path]:
    """By step, oldest first."""
    return _numbered(seed_path, "step-", ".zip")


def _numbered(folder: Path, prefix: str, suffix: str) -> dict[int, Path]:
    named = {
        path.name[len(prefix) :].removesuffix(suffix): path for path in folder.glob(f"{prefix}*{suffix}")
    }
    return dict(sorted((int(number), path) for number, path in named.items() if number.isdecimal()))


def read_spec(folder: Path) -> ExperimentSpec:
    """The spec as the folder began. Its `steps` are the horizon of every seed's schedules."""
    if not (spec := _read(folder / SPEC_FILE, ExperimentSpec)):
        raise RLCoreError(f"{folder / SPEC_FILE} is missing.")
    return spec


def read_info(folder: Path) -> FolderInfo | None:
    return _read(folder / INFO_FILE, FolderInfo)


def read_record(seed_path: Path) -> RunRecord | None:
    """None for a seed that has not begun, or that only release 0.2.0 has trained."""
    return _read(seed_path / RECORD_FILE, RunRecord)


def _read(path: Path, model: type[Model]) -> Model | None:
    try:
        return model.model_validate_json(path.read_text("utf-8-sig", errors="replace"))
    except FileNotFoundError:
        return None
    except ValidationError as error:
        first = error.errors()[0]
        cause = ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))
        raise RLCoreError(f"{path} is not as rldeck wrote it ({cause}).") from None
