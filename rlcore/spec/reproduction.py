"""The layout of a folder that repeats stored runs, and the schema of its `runs.json`."""

import json
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, Field

from rlcore.core.errors import RLCoreError
from rlcore.spec import own_code
from rlcore.spec.experiment import ExperimentSpec
from rlcore.spec.plan import Plan

FORMAT_VERSION = 1
# The key by which a spec file names its `runs.json`.
KEY = "reproduces"

RECORD, SPEC, REQUIREMENTS, CODE = "runs.json", "spec.yaml", "requirements.txt", "code"
DATASET, START_FROM = "dataset.zip", "start-from.zip"


def folder_name(run_or_experiment_id: str) -> str:
    return f"reproduce-{run_or_experiment_id}"


def origin_name(seed: int) -> str:
    """The snapshot that a fork begins with."""
    return f"forked-from/seed-{seed}.zip"


class RecordedSnapshot(BaseModel):
    number: int
    """Its position among all that the run saved, from 1."""
    step: int
    weights_sha256: str


class RecordedRun(BaseModel):
    id: str
    plan: Plan
    """As its worker had it, but with the device and the execution mode that it got, and paths for inputs."""
    is_fork: bool
    runtime: dict[str, str]
    approximate: list[str]
    snapshots: list[RecordedSnapshot]
    """Those that were kept, oldest first."""

    @property
    def seed(self) -> int:
        return self.plan.seed


class Reproduction(BaseModel):
    format_version: int = FORMAT_VERSION
    id: str
    """Of the run or the experiment."""
    notes: list[str]
    """What the folder cannot promise."""
    runs: list[RecordedRun] = Field(min_length=1)

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            data = json.loads(path.read_bytes())
            if data["format_version"] > FORMAT_VERSION:
                raise RLCoreError(f"{path} was written by a newer rldeck. Upgrade this one.")
            return cls.model_validate(data)
        except OSError as error:
            raise RLCoreError(f"Cannot read {path}: {error.strerror}.") from None
        except (ValueError, LookupError, TypeError):
            raise RLCoreError(
                f"{path} is not as rldeck reproduce wrote it. Fetch the folder again."
            ) from None

    @property
    def spec(self) -> ExperimentSpec:
        """The first run's, with all the seeds."""
        return self.runs[0].plan.spec.model_copy(update={"seeds": tuple(run.seed for run in self.runs)})

    @property
    def field_needing_trust(self) -> str | None:
        """The field by which training would run a user's code, or read files outside the folder."""
        specs = [run.plan.spec.model_dump(mode="json") for run in self.runs]
        with_code = next(filter(None, map(own_code.field_with_code, specs)), None)
        return with_code or ("env_args" if any(map(own_code.names_files, specs)) else None)


class Comparison(BaseModel):
    """A repeat's weights against those of one of the run's snapshots."""

    seed: int
    run: str
    outcome: Literal["same", "different", "failed", "unchecked"]
    step: int | None = None
    expected: str | None = None
    found: str | None = None
    detail: str = ""
    causes: list[str] = []
