"""Creates experiments and their runs. The form, the API and forks all come through here."""

import hashlib
import json
from typing import Any, NamedTuple

from django.db import IntegrityError, transaction

from rlcore import registry
from rlcore.errors import SpecError, refusal
from rlcore.needs import needs
from rlcore.spec.derive import Fork, forked
from rlcore.spec.experiment import ExperimentSpec, Resources
from rlcore.spec.fields import validate
from rlcore.spec.plan import Plan, plans
from rlcore.spec.resolve import resolve
from webapp import broker
from webapp.accounts.models import User
from webapp.metrics import series
from webapp.runs import lifecycle, setups
from webapp.runs.errors import Conflict
from webapp.runs.models import COLOURS, Event, Experiment, Project, Run, Snapshot, State, Tag

MAX_KEY_LENGTH = 200
EXAMPLE = {"algorithm": "ppo", "env": "CartPole-v1", "steps": 100_000, "seeds": [0, 1, 2]}


class _Request(NamedTuple):
    """Who asks, and what tells a repeat of this request from a new one."""

    owner: User
    key: str
    digest: str

    def earlier(self) -> Experiment | None:
        found = self.owner.experiments.filter(idempotency_key=self.key).first() if self.key else None
        if found and found.request_digest != self.digest:
            raise key_reused()
        return found


def _request(owner: User, key: str, content: object) -> _Request:
    return _Request(owner, checked_key(key), digest(content))


def key_reused() -> SpecError:
    return refusal("Idempotency-Key", "This key was used for another request. Give a new one.")


def checked_key(key: str) -> str:
    if len(key) > MAX_KEY_LENGTH or not key.isprintable():
        raise refusal("Idempotency-Key", f"Must be printable text of {MAX_KEY_LENGTH} characters at most.")
    return key


def digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def next_colour() -> int:
    """Experiments that follow one another are the likeliest to share a chart."""
    last = Experiment.objects.order_by("-created").values_list("colour", flat=True).first()
    return 0 if last is None else (last + 1) % COLOURS


def submit(owner: User, data: dict[str, Any], idempotency_key: str = "") -> Experiment:
    spec = resolve(data)
    request = _request(owner, idempotency_key, spec.model_dump(mode="json"))
    return _once(request, spec, plans(spec), None)


def fork(owner: User, snapshot: Snapshot, data: dict[str, Any], idempotency_key: str = "") -> Experiment:
    changes, parent = validate(Fork, data), Plan.model_validate(snapshot.plan)
    given = changes.resources.model_dump(exclude_unset=True) if changes.resources else {}
    resources = inherited_resources(snapshot).model_copy(update=given)
    plan = forked(parent, snapshot.step, changes.model_copy(update={"resources": resources}))
    request = _request(owner, idempotency_key, [snapshot.id, plan.model_dump(mode="json")])
    return _once(request, plan.spec, [plan], snapshot)


def inherited_resources(snapshot: Snapshot) -> Resources:
    resources = Resources.model_validate(snapshot.plan["spec"]["resources"])
    # An upload may come from a machine with a GPU that this install lacks.
    return resources.model_copy(update={"device": "auto"}) if snapshot.uploader_id else resources


def _once(request: _Request, spec: ExperimentSpec, own: list[Plan], origin: Snapshot | None) -> Experiment:
    try:
        return request.earlier() or _create(request, spec, own, origin)
    except IntegrityError:
        # The same key came twice at once, and the other request won.
        if earlier := request.earlier():
            return earlier
        raise


def _create(request: _Request, spec: ExperimentSpec, own: list[Plan], origin: Snapshot | None) -> Experiment:
    step_unit, wanted = registry.find_algorithm(spec.algorithm).step_unit, needs(spec)
    with transaction.atomic():
        experiment = Experiment.objects.create(
            project=Project.objects.get_or_create(name=spec.project)[0],
            owner=request.owner,
            name=str(spec.name),
            colour=next_colour(),
            spec=spec.model_dump(mode="json"),
            needs=wanted._asdict(),
            idempotency_key=request.key,
            request_digest=request.digest,
        )
        inherited = _inheritance(origin) if origin else {}
        shared = {"steps": spec.steps, "step_unit": step_unit, "priority": spec.priority, **inherited}
        setup = setups.register(experiment.spec)
        runs = Run.objects.bulk_create(
            Run(
                experiment=experiment,
                seed=plan.seed,
                plan=plan.model_dump(mode="json"),
                setup=setup,
                colour=(experiment.colour + index) % COLOURS,
                created=experiment.created,
                **shared,
            )
            for index, plan in enumerate(own)
        )
        Tag.objects.bulk_create(Tag(run=run, name=name) for run in runs for name in dict.fromkeys(spec.tags))
        message = f"Forked from {origin} by {request.owner}." if origin else f"Submitted by {request.owner}."
        Event.objects.bulk_create(lifecycle.event(run, message, State.QUEUED) for run in runs)
        if origin and origin.run_id:
            series.copy(origin.run_id, runs[0].id, origin.counts)
        broker.wake_scheduler()
    return experiment


def _inheritance(origin: Snapshot) -> dict[str, Any]:
    # Both locks keep the snapshot, and the history that it covers, from going while they are copied.
    list(Run.with_trash.select_for_update().filter(pk=origin.run_id or ""))
    if not Snapshot.objects.select_for_update().filter(pk=origin.pk, run=origin.run_id).first():
        raise Conflict("The snapshot has just been removed.")
    return {"origin": origin, "step": origin.step, "runtime": origin.runtime}
