"""Adds episodes to datasets, and deletes datasets."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.files.uploadedfile import TemporaryUploadedFile, UploadedFile
from django.db import transaction

from rlcore.core.errors import DatasetError, spec_error
from rlcore.core.files import file_sha256
from rlcore.envs.space_json import EnvSpaces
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


def checked_name(typed: str, field: str) -> str:
    if not re.fullmatch(NAME, name := typed.strip().lower()):
        raise spec_error(
            field, "Give a name of up to 50 letters, digits, hyphens and underscores, such as lander-1."
        )
    return name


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
    if known := DatasetPart.objects.filter(dataset__name=name, sha256=part.sha256).first():
        # It repairs any damage to the stored copy.
        store().put(known.key, path)
        return known
    check(summary := reader.summarize(path, str(sent.name), settings.MAX_UPLOAD_BYTES))
    store().put(part.key, path)
    try:
        return attach(project, name, part, summary)
    finally:
        # The file is deleted only if no row refers to it.
        delete_later(part.key)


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
    if known := dataset.parts.filter(sha256=part.sha256).first():
        return known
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
        dataset.episode_count,
        summary.made_by,
    )
    part.save(force_insert=True)
    Episode.objects.bulk_create(
        (Episode(part=part, **dict(episode)) for episode in summary.episodes), batch_size=1000
    )
    return part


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
