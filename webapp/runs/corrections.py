"""Corrects the algorithm, environment, seed and experiment of a run that trained in its own way."""

from typing import Any

from django.db import transaction
from pydantic import Field

from rlcore.core.errors import spec_error, suggestion
from rlcore.core.fields import Count
from rlcore.spec.experiment import Label
from webapp.accounts.models import User
from webapp.core.errors import Conflict
from webapp.metrics import series
from webapp.runs import configs, external, lifecycle, returns
from webapp.runs.models import COLOURS, Experiment, Kind, Run
from webapp.worker_interface.payloads import ScriptLabels


class Correction(returns.ReturnChoice):
    algorithm: Label | None = Field(None, description="Algorithm, of an external run or a script.")
    env: Label | None = Field(None, description="Environment, of an external run or a script.")
    seed: Count | None = Field(None, ge=0, description="Seed, of an external run.")
    experiment: Label | None = Field(
        None, description="Experiment to move an external run into, by name or id. A new name makes one."
    )


@transaction.atomic
def correct(user: User, run_id: str, correction: Correction) -> list[str]:
    """Says what has changed."""
    if not (
        given := correction.model_dump(
            include=Correction.model_fields.keys() - {"return_kind"}, exclude_none=True
        )
    ):
        return []
    if correction.experiment:
        external.lock_owner(user)
    run = lifecycle.locked(run_id)
    if run.kind == Kind.TRAIN:
        raise Conflict("The run trained here, so its spec is what it did, and cannot be corrected.")
    if run.script and given.keys() & {"seed", "experiment"}:
        raise Conflict("A script was given its seed by its experiment, so neither can be changed.")
    changes, labels = foreseen(run, correction), _differences(run, correction)
    experiment = labels.pop("experiment", None)
    if "seed" in labels:
        run.seed, labels["seeds"] = correction.seed, [labels.pop("seed")]
    relabel(run, labels)
    if experiment:
        _move(user, run, experiment)
    if changes:
        lifecycle.event(run, f"Corrected by {user}. {' '.join(changes)}").save()
    if correction.return_metric:
        if correction.return_metric not in (logged := series.counts(run.id)):
            hint = suggestion(correction.return_metric, logged) if logged else ""
            raise spec_error("return_metric", f"The run has no such metric. {hint}".strip())
        returns.remember(run.experiment.project_id, correction)
        changes.append(f"Its project's choice of {correction.return_metric} is saved.")
    return changes


def _differences(run: Run, correction: Correction) -> dict[str, Any]:
    now = run.spec | {"seed": run.seed, "experiment": run.experiment.name}
    given = correction.model_dump(include={"algorithm", "env", "seed", "experiment"}, exclude_none=True)
    return {name: value for name, value in given.items() if value not in (now.get(name), run.experiment_id)}


def foreseen(run: Run, correction: Correction) -> list[str]:
    return [f"Its {name} is now {value}." for name, value in _differences(run, correction).items()]


def fill_in(run: Run, found: ScriptLabels) -> None:
    """Labels a script from its logs. So too its other seeds, or one that failed at once would be missed."""
    others = Run.objects.filter(experiment=run.experiment_id).exclude(pk=run.pk)
    # One that is locked is running, and labels itself.
    for seed in [run, *others.select_for_update(skip_locked=True, of=["self"])]:
        labels = found.model_dump(exclude={"steps"}, exclude_none=True)
        relabel(seed, {name: value for name, value in labels.items() if not seed.spec.get(name)})
        if found.steps and not seed.steps:
            Run.objects.filter(pk=seed.pk).update(steps=found.steps)


def relabel(run: Run, labels: dict[str, Any]) -> None:
    """Changes the spec of a run that the caller has locked. Its experiment follows once all agree."""
    if not labels:
        return
    run.plan = run.plan | {"spec": run.spec | labels}
    run.config_hash = configs.register(run.spec)
    run.save(update_fields=["plan", "config_hash", "seed"])
    agreed = {name: value for name, value in labels.items() if name != "seeds"}
    same = {f"plan__spec__{name}": value for name, value in agreed.items()}
    if agreed and (runs := run.experiment.runs).filter(**same).count() == runs.count():
        Experiment.objects.filter(pk=run.experiment_id).update(spec=run.experiment.spec | agreed)


def _move(user: User, run: Run, wanted: str) -> None:
    before = run.experiment
    namesake = before.project.experiments.filter(kind=Kind.EXTERNAL, name=wanted).order_by("created").first()
    given = external.ExternalRun(name=wanted, project=before.project.name, experiment=wanted)
    target = namesake or external.experiment_for(user, given, run.spec)
    if target.project_id != before.project_id:
        raise spec_error("experiment", "That experiment is in another project.")
    run.experiment, run.colour = target, (target.colour + target.runs.count()) % COLOURS
    run.save(update_fields=["experiment", "colour"])
    if not Run.with_trash.filter(experiment=before).exists():
        # Its notes would go with it.
        Experiment.objects.filter(pk=target.pk).update(
            notes="\n\n".join(filter(None, [target.notes, before.notes]))
        )
        before.delete()
