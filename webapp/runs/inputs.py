"""On a server, a spec's `dataset` is a stored one's name, and its `start_from` a snapshot's id.

A dataset grows, so a stored spec says how many episodes it had, as in `lander@120`.
"""

from typing import Any

from django.db.models import QuerySet, Sum

from rlcore.core.errors import SpecError, nearest, spec_error
from rlcore.envs.space_json import from_json
from rlcore.envs.spaces import stored_bytes
from rlcore.planning import start_from
from rlcore.planning.inputs import replaced, with_dataset_spaces
from rlcore.planning.validation import ValidationRequest, ValidationResult
from rlcore.spec.own_code import lowercase_keys
from webapp.accounts.models import User
from webapp.core.errors import Conflict
from webapp.datasets.models import Dataset, Part
from webapp.projects import access
from webapp.runs.models import Snapshot

# An action, a reward, a flag and a row's number, about.
BYTES_BESIDE_AN_OBSERVATION = 64


def _text(experiment: dict[str, Any], key: str) -> str:
    value = lowercase_keys(experiment).get(key)
    return value.replace("\0", "").strip().lower() if isinstance(value, str) else ""


def _dataset(user: User, experiment: dict[str, Any]) -> Dataset | None:
    name = _text(experiment, "dataset").partition("@")[0]
    return Dataset.objects.filter(access.within(user), name=name).first() if name else None


def _start(user: User, experiment: dict[str, Any]) -> Snapshot | None:
    own = _text(experiment, "start_from")
    return Snapshot.objects.visible().filter(access.within(user), pk=own).first() if own else None


def pinned(user: User, experiment: dict[str, Any]) -> dict[str, Any]:
    if not (dataset := _dataset(user, experiment)):
        return experiment
    _, at, count = _text(experiment, "dataset").partition("@")
    return replaced(experiment, dataset=f"{dataset.name}@{count if at else dataset.episode_count}")


def unpinned(spec: dict[str, Any]) -> dict[str, Any]:
    """So that a request that is made again is the same one, though the dataset has grown."""
    return spec | {"dataset": _text(spec, "dataset").partition("@")[0]} if "dataset" in spec else spec


def completed(user: User, question: ValidationRequest) -> ValidationRequest:
    """With what its dataset and its snapshot decide. `check` reports those that are not there."""
    if question.fork:
        return question
    experiment = question.experiment
    if dataset := _dataset(user, experiment):
        experiment = with_dataset_spaces(pinned(user, experiment), dataset.layout)
    if (start := _start(user, experiment)) and not start.of_script:
        experiment = start_from.with_architecture_of(
            replaced(experiment, start_from=start.id), start.plan["spec"]
        )
    return ValidationRequest(experiment=experiment)


def check(user: User, question: ValidationRequest, findings: ValidationResult) -> None:
    """Adds to the findings' problems, and to the memory that they say a run needs."""
    try:
        if findings.plan and findings.spec.get("dataset"):
            _check_dataset(user, findings)
        # A fork has its parent's networks.
        if findings.plan and findings.spec.get("start_from") and not question.fork:
            _check_start(user, findings.spec)
    except SpecError as error:
        findings.problems += error.problems


def parts(spec: dict[str, Any]) -> QuerySet[Part]:
    name, _, count = _text(spec, "dataset").partition("@")
    return Part.objects.filter(dataset__name=name, episodes_so_far__lte=int(count or 0))


def _check_dataset(user: User, findings: ValidationResult) -> None:
    assert findings.spaces
    assert findings.needs
    name, _, count = _text(findings.spec, "dataset").partition("@")
    if not (dataset := _dataset(user, findings.spec)):
        match = nearest(name, Dataset.objects.filter(access.within(user)).values_list("name", flat=True))
        mend = f"Did you mean {match}?" if match else "Record or upload one on the Datasets page."
        raise spec_error("dataset", f"No dataset is named {name}. {mend}")
    if not dataset.episode_count:
        raise spec_error("dataset", f"{name} holds no episode yet.")
    if not (
        count.isdecimal() and len(count) < 18 and dataset.parts.filter(episodes_so_far=int(count)).exists()
    ):
        raise spec_error(
            "dataset", f"{name} never had just {count} episodes. For all that it has, give {name}."
        )
    if reason := dataset.layout.mismatch(findings.spaces, name, findings.spec["env"]):
        raise spec_error("dataset", reason)
    steps = parts(findings.spec).aggregate(steps=Sum("steps"))["steps"]
    each = stored_bytes(from_json(dataset.layout.observation_space)) + BYTES_BESIDE_AN_OBSERVATION
    findings.needs = findings.needs._replace(memory=findings.needs.memory + steps * each)


def _check_start(user: User, spec: dict[str, Any]) -> None:
    if not (start := _start(user, spec)):
        raise spec_error("start_from", "No snapshot has that id. A snapshot's page shows its own.")
    if start.of_script:
        raise spec_error("start_from", "That snapshot holds a script's own files, and no networks.")
    if problems := list(start_from.problems(spec, start.plan["spec"])):
        raise SpecError(*problems)


def held(spec: dict[str, Any], is_fork: bool) -> dict[str, Any]:
    """An experiment's fields that keep its inputs from being deleted. Call it in the same transaction."""
    found: dict[str, Any] = {}
    if spec.get("dataset"):
        found["dataset"] = Dataset.objects.select_for_update().filter(name=unpinned(spec)["dataset"]).first()
    if spec.get("start_from") and not is_fork:
        found["start"] = Snapshot.objects.select_for_update().filter(pk=spec["start_from"]).first()
    if None in found.values():
        raise Conflict("Its dataset, or the snapshot that it starts from, has just been removed.")
    return found
