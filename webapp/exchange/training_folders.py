"""Makes one experiment of a folder that `rldeck train` wrote, with a paused run for each of its seeds."""

from typing import Any

from django.db import transaction
from pydantic import BaseModel, Field

from rlcore.core.errors import spec_error
from rlcore.core.fields import StrictModel
from rlcore.planning.validation import ValidationRequest, ValidationResult
from rlcore.spec.experiment import MAX_SEEDS, CodeHash, ExperimentSpec, Label, PathOrName
from webapp.accounts import idempotency
from webapp.accounts.models import User
from webapp.audit import audit_log
from webapp.code import permissions
from webapp.core.errors import Conflict
from webapp.jobs.models import State
from webapp.metrics import series
from webapp.people.members import get_or_create_project
from webapp.projects import access
from webapp.projects.models import Project
from webapp.runs import configs, launch, lifecycle, validation
from webapp.runs.models import Event, Experiment, Kind, Run

# What a folder names by a path, or not at all, and a server by what it has stored.
STORED_INPUTS = ("code", "dataset", "start_from")


class FolderInputs(StrictModel):
    """What the spec needs, as it is stored here."""

    code: CodeHash = None
    dataset: PathOrName | None = None
    start_from: PathOrName | None = None


class TrainingFolder(StrictModel):
    id: Label = Field(description="Id by which the folder is recognised when it is sent again.")
    spec: ExperimentSpec = Field(description="Its spec.json, with all the seeds that it has now.")
    inputs: FolderInputs | None = Field(
        None, description="Needed to make the experiment. Without them, it is only looked for."
    )


class ImportedSeed(BaseModel):
    seed: int
    run: str
    rows: int = Field(description="Number of rows of metrics.csv that it has.")
    closed: str = Field(description="Why imports leave it alone, if they do.")


class ImportedFolder(BaseModel):
    experiment: str | None
    seeds: list[ImportedSeed] = []


def import_folder(user: User, folder: TrainingFolder) -> ImportedFolder:
    spec, source = folder.spec.model_dump(mode="json"), idempotency.digest(["folder", folder.id])
    permissions.check(user, spec)
    access.check_may_add_to(user, spec["project"])
    known = Experiment.objects.filter(
        project=access.find_project(spec["project"]), kind=Kind.TRAIN, request_digest=source
    )
    validated = None
    if not known.exists():
        if not folder.inputs:
            return ImportedFolder(experiment=None)
        # Outside the transaction, as it may wait for a worker.
        validated, spec = _validated(user, spec, folder.inputs)
    with transaction.atomic():
        # Two imports of one folder must find each other's experiment.
        project = Project.objects.select_for_update().get(pk=get_or_create_project(user, spec["project"]).pk)
        if experiment := known.select_for_update(of=["self"]).first():
            if differs := differences(experiment.spec, spec):
                raise Conflict(f"The folder was imported as {experiment}, which has another {differs}.")
            step_unit = Run.with_trash.filter(experiment=experiment).values_list("step_unit", flat=True)[0]
        elif validated and validated.algorithm:
            experiment = launch.create_experiment(user, validated, spec, request_digest=source)
            step_unit = validated.algorithm.step_unit
        else:
            raise Conflict("Its experiment has just been removed. Import it again.")
        audit_log.add_subject(project, experiment)
        _add_runs(user, experiment, spec["seeds"], step_unit)
    runs = Run.with_trash.filter(experiment=experiment, seed__in=spec["seeds"]).order_by("seed")
    return ImportedFolder(experiment=experiment.id, seeds=list(map(_imported_seed, runs)))


def _validated(
    user: User, spec: dict[str, Any], inputs: FolderInputs
) -> tuple[ValidationResult, dict[str, Any]]:
    """Gives the spec with its inputs as stored. No preset is laid under it, as it has trained already."""
    given = inputs.model_dump(exclude_none=True)
    for name in ("dataset", "start_from"):
        if (name in spec) != (name in given):
            raise spec_error(f"inputs.{name}", "Give it exactly if the spec has one.")
    result = validation.validate_one(user, ValidationRequest(experiment=spec | given)).raise_for_problems()
    filled = (
        spec["name"],
        spec["evaluation"]["every"],
        spec["evaluation"]["max_length"],
        spec["snapshots"]["every"],
    )
    if None in filled or any(spec[name] != result.spec[name] for name in ("algorithm", "env")):
        raise spec_error("spec", "It is not resolved. Send the folder's spec.json.")
    return result, spec | {name: result.spec[name] for name in given}


def differences(ours: dict[str, Any], theirs: dict[str, Any]) -> str:
    """The keys in which two specs differ, apart from those that importing or extending a run changes."""
    flats = (configs.flatten(spec) for spec in (ours, theirs))
    keys = configs.differing(flats, count_absence=True)
    return ", ".join([key for key in keys if key.partition(".")[0] not in (*STORED_INPUTS, "stopping")][:3])


def _add_runs(user: User, experiment: Experiment, seeds: list[int], step_unit: str) -> None:
    present = set(Run.with_trash.filter(experiment=experiment).values_list("seed", flat=True))
    if not (new := [seed for seed in seeds if seed not in present]):
        return
    spec = experiment.spec
    spec["seeds"] = list(dict.fromkeys([*spec["seeds"], *new]))
    if len(spec["seeds"]) > MAX_SEEDS:
        raise spec_error("seeds", f"An experiment may have {MAX_SEEDS:,} at most.")
    experiment.save(update_fields=["spec"])
    plan = {"spec": spec | {"seeds": new}, "horizon": spec["steps"], "spans": {}}
    runs = launch.create_runs(
        experiment, plan, {}, state=State.PAUSED, step_unit=step_unit, source=experiment.request_digest
    )
    Event.objects.bulk_create(
        lifecycle.event(run, f"Imported by {user} from a folder of rldeck train.", State.PAUSED)
        for run in runs
    )


def _imported_seed(run: Run) -> ImportedSeed:
    assert run.seed is not None
    rows = sum(series.counts(run.id).values())
    return ImportedSeed(seed=run.seed, run=run.id, rows=rows, closed=why_closed(run))


def why_closed(run: Run) -> str:
    """Why importing leaves the run alone, if it does."""
    if run.deleted:
        return "It is in the trash. Restore it, or delete it for good to import it anew."
    if not run.imported:
        return "It was not imported from a folder."
    if not run.follows_folder:
        return (
            "It has been resumed on the server, so what the folder gains is not added to it. "
            "To have that too, import the folder into another project."
        )
    return ""
