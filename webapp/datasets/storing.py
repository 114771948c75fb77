"""Adds episodes to datasets, withdraws them, and deletes datasets."""

import re
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from django.conf import settings
from django.core.files.uploadedfile import TemporaryUploadedFile, UploadedFile
from django.db import transaction
from pydantic import AfterValidator, Field

from rlcore.core.errors import DatasetError, spec_error
from rlcore.core.fields import StrictModel
from rlcore.core.files import file_sha256
from rlcore.envs.space_json import EnvSpaces
from rlcore.spec.experiment import Label
from webapp.accounts.models import User
from webapp.audit import audit_log
from webapp.core.errors import Conflict
from webapp.core.ids import new_id
from webapp.core.storage import store
from webapp.core.storage.deletion import delete_later
from webapp.datasets import reader
from webapp.datasets.models import Dataset, DatasetPart, Episode
from webapp.datasets.reader import DatasetSummary
from webapp.people.members import get_or_create_project
from webapp.projects import access
from webapp.projects.models import Project

NAME = r"[a-z0-9][a-z0-9_-]{0,49}"
DIGESTS_PER_QUERY = 5000


def _valid_name(typed: str) -> str:
    if not re.fullmatch(NAME, name := typed.strip().lower()):
        raise ValueError(
            "Give a name of up to 50 letters, digits, hyphens and underscores, such as lander-1."
        )
    return name


DatasetName = Annotated[Label, AfterValidator(_valid_name)]


class Withdrawal(StrictModel):
    parts: list[Label] = Field(min_length=1, max_length=10_000, description="Each is an episode's `part`.")


def checked_name(typed: str, field: str) -> str:
    try:
        return _valid_name(typed)
    except ValueError as error:
        raise spec_error(field, str(error)) from None


def check_in_project(name: str, project: Project) -> None:
    if Dataset.objects.filter(name=name).exclude(project=project).exists():
        raise DatasetError(
            f"The dataset {name} belongs to another project than {project}. Give another name."
        )


def target_project(user: User, name: str, project_name: str | None) -> Project:
    """The project that an upload goes to. Default: the dataset's own, or else the user's default."""
    known = Dataset.objects.filter(access.within(user), name=checked_name(name, "name")).first()
    usual = known.project.name if known else access.default_project(user)
    return get_or_create_project(user, project_name or usual)


def upload(
    user: User,
    project: Project,
    name: str,
    sent: "UploadedFile[Any]",
    actor: str = "",
    check: Callable[[DatasetSummary], None] = lambda summary: None,
) -> DatasetPart:
    """Adds a file's episodes to a dataset, once however often it comes. `check` may refuse it."""
    assert isinstance(sent, TemporaryUploadedFile)
    name, path = checked_name(name, "name"), Path(sent.temporary_file_path())
    check_in_project(name, project)
    audit_log.add_subject(project, name)
    key = f"datasets/{new_id()}.zip"
    part = DatasetPart(key=key, size=path.stat().st_size, sha256=file_sha256(path), user=user, actor=actor)
    if known := DatasetPart.objects.filter(dataset__name=name, sha256=part.sha256, withdrawal=None).first():
        # It repairs any damage to the stored copy.
        store().put(known.key, path)
        return known
    check(summary := reader.summarize(path, str(sent.name), settings.MAX_UPLOAD_BYTES))
    store().put(part.key, path)
    try:
        with without_copies(name, part, summary) as new:
            return attach(project, name, part, new)
    finally:
        # The file is deleted only if no row refers to it.
        delete_later(key)


def _copies(name: str, summary: DatasetSummary) -> dict[int, str]:
    """By its place in the file, the part that already has each episode which the dataset does."""
    held, digests = (
        Episode.objects.filter(part__dataset__name=name, part__withdrawal=None),
        [one.digest for one in summary.episodes],
    )
    parts: dict[str, str] = {}
    for start in range(0, len(digests), DIGESTS_PER_QUERY):
        some = filter(None, digests[start : start + DIGESTS_PER_QUERY])
        parts.update(held.filter(digest__in=list(some)).values_list("digest", "part"))
    return {place: parts[digest] for place, digest in enumerate(digests) if digest in parts}


@contextmanager
def without_copies(name: str, part: DatasetPart, summary: DatasetSummary) -> Iterator[DatasetSummary]:
    """If the dataset has some of a stored file's episodes, the part gets a file of only the others."""
    if len(copies := _copies(name, summary)) in (0, len(summary.episodes)):
        yield summary
        return
    key = f"datasets/{new_id()}.zip"
    try:
        with tempfile.TemporaryDirectory() as folder, store().local_copy(part.key, Path(folder)) as whole:
            reader.join(
                [(str(whole), {})], rest := Path(folder, "rest.zip"), name, summary.layout, list(copies)
            )
            store().put(key, rest)
            part.key, part.size, part.sha256 = key, rest.stat().st_size, file_sha256(rest)
        new = [episode for place, episode in enumerate(summary.episodes) if place not in copies]
        yield summary.model_copy(update={"episodes": new})
    finally:
        delete_later(key)


def locked_with_spaces(
    project: Project, name: str, owner: User, layout: EnvSpaces, env: str, holder: str
) -> Dataset:
    """The named dataset, locked, and created if need be. Refuses other spaces than its own.

    `holder` names what has these spaces, for the error.
    """
    defaults = {"project": project, "owner": owner, "spaces": layout, "env": env}
    dataset, _ = Dataset.objects.select_for_update().get_or_create(name=name, defaults=defaults)
    check_in_project(name, project)
    if reason := layout.mismatch(dataset.layout, holder, f"the dataset {name}"):
        raise DatasetError(reason)
    return dataset


@transaction.atomic
def attach(project: Project, name: str, part: DatasetPart, summary: DatasetSummary) -> DatasetPart:
    dataset = locked_with_spaces(project, name, part.user, summary.layout, summary.env, "The file")
    if known := dataset.parts.filter(sha256=part.sha256, withdrawal=None).first():
        return known
    if len(copies := _copies(name, summary)) == len(summary.episodes):
        return dataset.parts.get(pk=copies[0])
    part.episode_count, part.steps = (
        len(summary.episodes),
        sum(episode.length for episode in summary.episodes),
    )
    dataset.episode_count += part.episode_count
    dataset.steps += part.steps
    dataset.size += part.size
    dataset.save()
    part.dataset, part.episodes_so_far, part.made_by = (
        dataset,
        dataset.episodes_added + part.episode_count,
        summary.made_by,
    )
    part.save(force_insert=True)
    Episode.objects.bulk_create(
        (Episode(part=part, **dict(episode)) for episode in summary.episodes), batch_size=1000
    )
    return part


@transaction.atomic
def withdraw(name: str, part_ids: Collection[str]) -> int:
    """Keeps the parts from later runs, and gives their number of episodes. Earlier runs still get them."""
    dataset = Dataset.objects.select_for_update().get(name=name)
    parts = list(dataset.parts.filter(pk__in=part_ids))
    if unknown := set(part_ids) - {part.pk for part in parts}:
        raise spec_error("parts", f"The dataset has no part {min(unknown)}.")
    if not (parts := [part for part in parts if not part.withdrawal]):
        return 0
    dataset.withdrawals += 1
    dataset.episode_count -= (episodes := sum(part.episode_count for part in parts))
    dataset.steps -= sum(part.steps for part in parts)
    dataset.save()
    dataset.parts.filter(pk__in=[part.pk for part in parts]).update(withdrawal=dataset.withdrawals)
    audit_log.add_subject(dataset.project, f"{episodes:,} episodes of {dataset}")
    return episodes


@transaction.atomic
def delete(name: str) -> None:
    dataset = Dataset.objects.select_for_update().get(name=name)
    if experiment := dataset.experiments.first():
        which = f"The experiment {experiment}" if experiment.project == dataset.project else "Another project"
        raise Conflict(f"{which} needs it to resume. Delete its runs, and empty the trash.")
    if publication := dataset.publications.first():
        raise Conflict(f"The actors of {publication} upload to it. Withdraw that first.")
    for key in dataset.parts.values_list("key", flat=True):
        delete_later(key)
    dataset.delete()
