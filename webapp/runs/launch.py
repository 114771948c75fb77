"""Creates experiments and their runs. The form, the API and forks all come through here."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from django.db import IntegrityError, transaction
from django.utils import timezone

from rlcore.core.errors import spec_error
from rlcore.core.fields import validate
from rlcore.planning.forks import Fork, default_name
from rlcore.planning.validation import ForkRequest, ValidationRequest, ValidationResult
from rlcore.spec import own_code
from rlcore.spec.experiment import Resources, Stopping
from webapp.accounts.idempotency import checked_key, digest, key_reuse_error
from webapp.accounts.models import User
from webapp.audit import audit_log
from webapp.core import broker
from webapp.core.errors import Conflict
from webapp.jobs.models import State
from webapp.metrics import series
from webapp.people.members import get_or_create_project
from webapp.runs import configs, inputs, lifecycle, validation
from webapp.runs.models import COLOURS, Event, Experiment, Kind, Run, Snapshot, Tag

EXAMPLE = {"algorithm": "ppo", "env": "CartPole-v1", "steps": 100_000, "seeds": [0, 1, 2]}


class _IdempotentRequest(NamedTuple):
    """A launch's owner and idempotency key, which tell a repeat of it from a new one."""

    owner: User
    key: str
    digest: str

    def earlier(self) -> Experiment | None:
        experiment = self.owner.experiments.filter(idempotency_key=self.key).first() if self.key else None
        if experiment and experiment.request_digest != self.digest:
            raise key_reuse_error()
        return experiment


def _request(owner: User, key: str, content: object) -> _IdempotentRequest:
    return _IdempotentRequest(owner, checked_key(key), digest(content))


def next_colour() -> int:
    """The colour after the last experiment's, as consecutive ones are the likeliest to share a chart."""
    last = Experiment.objects.order_by("-created").values_list("colour", flat=True).first()
    return 0 if last is None else (last + 1) % COLOURS


def submit(
    owner: User, data: dict[str, Any], idempotency_key: str = "", given: dict[str, Any] | None = None
) -> Experiment:
    """`given` is the part of `data` that the user chose, if a form has filled in the rest."""
    if "sweep" in own_code.lowercase_keys(data):
        raise spec_error("sweep", "This is a sweep. Send it to /api/v1/sweeps.")
    if "benchmark" in own_code.lowercase_keys(data):
        raise spec_error("benchmark", "This is a benchmark. Send it to /api/v1/benchmarks.")
    validated = validation.validate_one(owner, ValidationRequest(experiment=data)).raise_for_problems()
    return _once(
        _request(owner, idempotency_key, inputs.unpinned(validated.spec)),
        validated,
        {},
        given=json.dumps(given or data, default=str),
    )


def fork(owner: User, snapshot: Snapshot, data: dict[str, Any], idempotency_key: str = "") -> Experiment:
    validated = validation.validate_one(owner, fork_request(snapshot, data)).raise_for_problems()
    request = _request(owner, idempotency_key, [snapshot.id, validated.plan])
    return _once(request, validated, {validated.spec["seeds"][0]: snapshot})


def fork_request(snapshot: Snapshot, data: dict[str, Any]) -> ValidationRequest:
    if snapshot.imported_from:
        raise Conflict(
            f"{snapshot.imported_from} trained it, so it cannot be resumed. Give it as start_from."
        )
    changes = validate(Fork, data)
    given = changes.resources.model_dump(exclude_unset=True) if changes.resources else {}
    defaults = {
        "name": fork_name(snapshot),
        "stopping": Stopping() if has_met_stopping_rule(snapshot) else None,
    }
    resources = {"resources": inherited_resources(snapshot).model_dump() | given}
    whole = validate(Fork, defaults | changes.model_dump(exclude_none=True) | resources)
    return ValidationRequest(fork=ForkRequest(plan=snapshot.plan, step=snapshot.step, changes=whole))


def fork_name(snapshot: Snapshot) -> str:
    return default_name(
        snapshot.run.experiment.name if snapshot.run else snapshot.plan["spec"]["name"], snapshot.step
    )


def has_met_stopping_rule(snapshot: Snapshot) -> bool:
    return bool(snapshot.run and snapshot.run.stopped_early and snapshot.run.step == snapshot.step)


def inherited_resources(snapshot: Snapshot) -> Resources:
    resources = Resources.model_validate(snapshot.plan["spec"]["resources"])
    # An upload may come from a machine with a GPU that this install lacks.
    return resources.model_copy(update={"device": "auto"}) if snapshot.uploader_id else resources


def _once(
    request: _IdempotentRequest, validated: ValidationResult, origins: Mapping[int, Snapshot], **fields: Any
) -> Experiment:
    fields |= {"idempotency_key": request.key, "request_digest": request.digest}
    try:
        return request.earlier() or create(request.owner, validated, origins, **fields)
    except IntegrityError:
        # The same key came twice at once, and the other request won.
        if earlier := request.earlier():
            return earlier
        raise


@transaction.atomic
def create(
    owner: User,
    validated: ValidationResult,
    origins: Mapping[int, Snapshot],
    pause_at: int | None = None,
    **fields: Any,
) -> Experiment:
    """Creates an experiment and its queued runs. For a fork, `origins` has a snapshot for each seed."""
    spec: dict[str, Any] = validated.spec | ({"seeds": list(origins)} if origins else {})
    experiment = create_experiment(owner, validated, spec, bool(origins), **fields)
    runs = create_runs(
        experiment,
        validated.plan | {"spec": spec},
        origins,
        pause_at=pause_at,
        step_unit=validated.algorithm.step_unit if validated.algorithm else "steps",
    )
    Event.objects.bulk_create(
        lifecycle.event(
            run, f"{f'Forked from {run.origin}' if origins else 'Submitted'} by {owner}.", State.QUEUED
        )
        for run in runs
    )
    for run in runs:
        if run.origin and run.origin.run_id:
            series.copy(run.origin.run_id, run.id, run.origin.counts)
    broker.wake_scheduler()
    return experiment


def add_runs(by: User, experiment: Experiment, plan: dict[str, Any]) -> None:
    """Queues further seeds of an experiment: those of the plan's spec. Call it in a transaction."""
    seeds = dict.fromkeys([*experiment.spec["seeds"], *plan["spec"]["seeds"]])
    experiment.spec = experiment.spec | {"seeds": list(seeds)}
    experiment.save(update_fields=["spec"])
    step_unit = Run.with_trash.filter(experiment=experiment).values_list("step_unit", flat=True)[0]
    runs = create_runs(experiment, plan, {}, step_unit=step_unit, created=timezone.now())
    Event.objects.bulk_create(lifecycle.event(run, f"Submitted by {by}.", State.QUEUED) for run in runs)
    broker.wake_scheduler()


def create_experiment(
    owner: User, validated: ValidationResult, spec: dict[str, Any], is_fork: bool = False, **fields: Any
) -> Experiment:
    """An experiment with no runs. Add them in the same transaction."""
    assert validated.needs
    experiment = Experiment.objects.create(
        project=get_or_create_project(owner, spec["project"]),
        owner=owner,
        name=spec["name"],
        kind=Kind.TRAIN if validated.algorithm else Kind.SCRIPT,
        spec=spec,
        needs=validated.needs._asdict(),
        code_id=spec.get("code"),
        warnings=validated.warnings,
        continuous_actions=validated.continuous_actions,
        **inputs.locked_references(spec, is_fork),
        **{"colour": next_colour()} | fields,
    )
    audit_log.add_subject(experiment.project, experiment)
    return experiment


def create_runs(
    experiment: Experiment, plan: dict[str, Any], origins: Mapping[int, Snapshot], **fields: Any
) -> list[Run]:
    """A run for each seed of the plan's spec, which must be among the experiment's."""
    spec = plan["spec"]
    shared = {
        "experiment": experiment,
        "kind": experiment.kind,
        "steps": spec["steps"],
        "priority": spec["priority"],
        "config_hash": configs.register(spec),
        "created": experiment.created,
    }
    runs = Run.objects.bulk_create(
        Run(
            seed=seed,
            plan=plan | {"spec": spec | {"seeds": [seed]}},
            colour=(experiment.colour + experiment.spec["seeds"].index(seed)) % COLOURS,
            **shared | fields | (_fork_fields(origins[seed]) if origins else {}),
        )
        for seed in spec["seeds"]
    )
    Tag.objects.bulk_create(Tag(run=run, name=name) for run in runs for name in dict.fromkeys(spec["tags"]))
    return runs


def _fork_fields(origin: Snapshot) -> dict[str, Any]:
    # Both locks keep the snapshot, and the history that it covers, from going while they are copied.
    list(Run.with_trash.select_for_update().filter(pk=origin.run_id or ""))
    if not Snapshot.objects.select_for_update().filter(pk=origin.pk, run=origin.run_id).first():
        raise Conflict("The snapshot has just been removed.")
    return {"origin": origin, "step": origin.step, "runtime": origin.runtime}
