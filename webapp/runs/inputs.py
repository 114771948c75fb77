"""Resolves a spec's inputs. On a server, `dataset` is a stored one's name, and `start_from` a snapshot's id.

A dataset grows, so a stored spec says how many episodes it had, as in `lander@120`.
After two withdrawals of episodes, that is `lander@120.2`.
"""

import re
from typing import Any

from django.db.models import Q, QuerySet, Sum

from rlcore.core.errors import SpecError, nearest, spec_error
from rlcore.envs.space_json import from_json
from rlcore.envs.spaces import stored_bytes
from rlcore.planning import start_from
from rlcore.planning.inputs import replaced, with_dataset_spaces
from rlcore.planning.validation import ValidationRequest, ValidationResult
from rlcore.spec.own_code import lowercase_keys
from webapp.accounts.models import User
from webapp.core.errors import Conflict
from webapp.datasets.models import Dataset, DatasetPart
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
    snapshot_id = _text(experiment, "start_from")
    return (
        Snapshot.objects.visible().filter(access.within(user), pk=snapshot_id).first()
        if snapshot_id
        else None
    )


def pinned(user: User, experiment: dict[str, Any]) -> dict[str, Any]:
    """The experiment with its dataset fixed at the episodes that it has now."""
    if not (dataset := _dataset(user, experiment)):
        return experiment
    _, at, count = _text(experiment, "dataset").partition("@")
    return replaced(experiment, dataset=f"{dataset.name}@{count if at else dataset.version}")


def unpinned(spec: dict[str, Any]) -> dict[str, Any]:
    """The spec without its dataset's size, so a repeated request matches though the dataset has grown."""
    return spec | {"dataset": _text(spec, "dataset").partition("@")[0]} if "dataset" in spec else spec


def completed(user: User, request: ValidationRequest) -> ValidationRequest:
    """The request with what its dataset and its snapshot decide. `check` reports those that are not there."""
    if request.fork:
        return request
    experiment = request.experiment
    if dataset := _dataset(user, experiment):
        experiment = with_dataset_spaces(pinned(user, experiment), dataset.layout)
    if (start := _start(user, experiment)) and not start.of_script:
        experiment = start_from.with_architecture_of(
            replaced(experiment, start_from=start.id), start.plan["spec"]
        )
    return ValidationRequest(experiment=experiment)


def check(user: User, request: ValidationRequest, result: ValidationResult) -> None:
    """Adds the inputs' problems to a validation result, and the dataset's size to a run's memory."""
    try:
        if result.plan and result.spec.get("dataset"):
            _check_dataset(user, result)
        # A fork has its parent's networks.
        if result.plan and result.spec.get("start_from") and not request.fork:
            _check_start(user, result.spec)
    except SpecError as error:
        result.problems += error.problems


def parts(spec: dict[str, Any]) -> QuerySet[DatasetPart]:
    name, _, version = _text(spec, "dataset").partition("@")
    count, _, withdrawals = version.partition(".")
    added = DatasetPart.objects.filter(dataset__name=name, episodes_so_far__lte=int(count or 0))
    return added.filter(Q(withdrawal=None) | Q(withdrawal__gt=int(withdrawals or 0)))


def _check_dataset(user: User, result: ValidationResult) -> None:
    assert result.spaces
    assert result.needs
    name, _, count = _text(result.spec, "dataset").partition("@")
    if not (dataset := _dataset(user, result.spec)):
        match = nearest(name, Dataset.objects.filter(access.within(user)).values_list("name", flat=True))
        hint = f"Did you mean {match}?" if match else "Record or upload one on the Datasets page."
        raise spec_error("dataset", f"No dataset is named {name}. {hint}")
    if not dataset.episode_count and count == dataset.version:
        raise spec_error("dataset", f"{name} holds no episode{' yet' * (not dataset.withdrawals)}.")
    version = re.fullmatch(r"(\d{1,17})(?:\.(\d{1,9}))?", count, re.ASCII)
    if not (
        version
        and int(version[2] or 0) <= dataset.withdrawals
        and dataset.parts.filter(episodes_so_far=int(version[1])).exists()
        and parts(result.spec).exists()
    ):
        raise spec_error(
            "dataset", f"{name} never had just {count} episodes. For all that it has, give {name}."
        )
    if reason := dataset.layout.mismatch(result.spaces, name, result.spec["env"]):
        raise spec_error("dataset", reason)
    if parts(result.spec).exclude(withdrawal=None).exists():
        result.warnings.append(
            f"{name}@{count} has episodes that were withdrawn since. To leave them out, give {name}."
        )
    steps = parts(result.spec).aggregate(steps=Sum("steps"))["steps"]
    each = stored_bytes(from_json(dataset.layout.observation_space)) + BYTES_BESIDE_AN_OBSERVATION
    result.needs = result.needs._replace(memory=result.needs.memory + steps * each)


def _check_start(user: User, spec: dict[str, Any]) -> None:
    if not (start := _start(user, spec)):
        raise spec_error("start_from", "No snapshot has that id. A snapshot's page shows its own.")
    if start.of_script:
        raise spec_error("start_from", "That snapshot holds a script's own files, and no networks.")
    if problems := list(start_from.problems(spec, start.plan["spec"])):
        raise SpecError(*problems)


def locked_references(spec: dict[str, Any], is_fork: bool) -> dict[str, Any]:
    """The fields by which an experiment keeps its inputs from being deleted.

    Call it in the same transaction.
    """
    fields: dict[str, Any] = {}
    if spec.get("dataset"):
        fields["dataset"] = Dataset.objects.select_for_update().filter(name=unpinned(spec)["dataset"]).first()
    if spec.get("start_from") and not is_fork:
        fields["start"] = Snapshot.objects.select_for_update().filter(pk=spec["start_from"]).first()
    if None in fields.values():
        raise Conflict("Its dataset, or the snapshot that it starts from, has just been removed.")
    return fields
