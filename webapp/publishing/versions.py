"""Publishes policy versions, and decides which one a name stands for."""

import re
import tempfile
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Annotated, Self

from django.db import transaction
from pydantic import AfterValidator, Field, model_validator

from rlcore.core.errors import RLCoreError
from rlcore.core.fields import Count, StrictModel
from rlcore.core.files import file_sha256
from rlcore.envs.space_json import EnvSpaces, to_json
from rlcore.envs.spaces import rebuild
from rlcore.snapshots.reader import SnapshotFile
from rlcore.spec.experiment import Label
from webapp.accounts.models import Role, User
from webapp.audit import audit_log
from webapp.core.errors import Conflict
from webapp.core.ids import new_id
from webapp.core.storage import store
from webapp.core.storage.deletion import delete_later
from webapp.datasets import storing
from webapp.projects import access
from webapp.publishing.models import Publication, Release, Version
from webapp.runs import snapshots
from webapp.runs.models import Kind, Run, Snapshot


def _valid_name(typed: str) -> str:
    if not re.fullmatch(f"{storing.NAME}(/{storing.NAME})?", name := typed.strip().lower()):
        raise ValueError("Give two words of letters, digits, hyphens and underscores, such as lander/latest.")
    return name if "/" in name else f"{name}/latest"


class PublishRequest(StrictModel):
    name: Annotated[Label, AfterValidator(_valid_name)] = Field(
        description="Policy name, such as lander/latest. One word stands for WORD/latest."
    )
    snapshot: Label | None = None
    run: Label | None = Field(
        None, description="Run whose best snapshot is published, now and whenever it has a better one."
    )
    dataset: storing.DatasetName | None = Field(
        None, description="Dataset for its actors' episodes. Default: its own, or the name's first word."
    )

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if bool(self.snapshot) == bool(self.run):
            raise ValueError("Give either a snapshot or a run.")
        return self


class Rollback(StrictModel):
    version: Count | None = Field(
        None, ge=1, description="Version number. Default: the one before the current one."
    )


def publish(user: User, request: PublishRequest) -> Publication:
    name, source = request.name, _source(user, request)
    run, project = source if isinstance(source, Run) else None, source.project
    audit_log.add_subject(project, f"{source} as {name}")
    access.require(user, project, Role.MEMBER)
    dataset_name = request.dataset or name.partition("/")[0]
    if run and not (run.kind == Kind.TRAIN and run.spec["evaluation"]["episodes"]):
        raise Conflict(
            "That run has no evaluated snapshots, so it has no best. Publish one of its snapshots."
        )
    snapshot = _best(source.id) if isinstance(source, Run) else source
    with closing(_Candidate(snapshot)) if snapshot else nullcontext() as candidate, transaction.atomic():
        defaults = {"project": project, "owner": user, "dataset_name": dataset_name}
        publication, _ = Publication.objects.select_for_update().get_or_create(name=name, defaults=defaults)
        if publication.project != project:
            raise Conflict(f"The name {name} belongs to another project than {project}. Give another.")
        storing.check_in_project(publication.dataset_name, project)
        if request.dataset and dataset_name != publication.dataset_name:
            raise Conflict(
                f"The actors of {name} upload to {publication.dataset_name}. Give that, or another name."
            )
        publication.follows, publication.error = run, ""
        publication.save()
        if candidate:
            candidate.release(publication, f"Published by {user}{f', as the best of {run}' * bool(run)}.")
    return publication


def _source(user: User, request: PublishRequest) -> Run | Snapshot:
    if request.run:
        return Run.objects.get(access.within(user, "experiment__project"), pk=request.run)
    return Snapshot.objects.visible().get(access.within(user), pk=request.snapshot)


@transaction.atomic
def roll_back(user: User, name: str, request: Rollback) -> Publication:
    """Makes an earlier version current. The name stops following a run, or the next best would undo it."""
    publication = Publication.objects.select_for_update().get(name=name)
    number = request.version or (publication.current.number - 1 if publication.current else 0)
    if not (version := publication.versions.filter(number=number).first()):
        raise Conflict(f"{name} has no {f'version {number}' if request.version else 'earlier version'}.")
    publication.follows = None
    publication.save()
    _set_current(publication, version, f"Rolled back by {user}.")
    return publication


@transaction.atomic
def withdraw(name: str) -> None:
    """Deletes a name with its versions and its actors' tokens. Their episodes stay."""
    publication = Publication.objects.select_for_update().get(name=name)
    for key in publication.versions.values_list("key", flat=True):
        delete_later(key)
    publication.delete()


def follow_runs() -> None:
    """Publishes the new best snapshot of each followed run. The scheduler calls it."""
    following = Publication.objects.exclude(follows=None)
    for known in following.select_related("current", "follows__experiment") if following.exists() else ():
        best = _best(known.follows_id or "")
        if best and not (known.current and known.current.snapshot_sha256 == best.sha256):
            unchanged = Publication.objects.filter(
                pk=known.pk, follows=known.follows_id, current=known.current_id
            )
            try:
                with closing(_Candidate(best)) as candidate, transaction.atomic():
                    if publication := unchanged.select_for_update().first():
                        candidate.release(publication, f"The new best of {known.follows}.")
            except (RLCoreError, Conflict) as error:
                # One that retention took meanwhile is no fault.
                if Snapshot.objects.filter(pk=best.pk).exists():
                    unchanged.update(follows=None, error=f"It stopped following {known.follows}. {error}")


def _best(run_id: str) -> Snapshot | None:
    scored = Snapshot.objects.visible().filter(run=run_id).exclude(score=None)
    return scored.order_by("-score", "-step").first()


class _Candidate:
    """A snapshot's policy file in storage. Once it is closed, the file goes unless it became a version."""

    def __init__(self, snapshot: Snapshot) -> None:
        # Only now, as it loads torch.
        from rlcore.export import policy_file

        snapshots.check_has_policy(snapshot)
        self._snapshot, self._key = snapshot, f"policies/{new_id()}.zip"
        with tempfile.TemporaryDirectory() as folder:
            target = Path(folder, "policy.zip")
            try:
                with store().local_copy(snapshot.key, Path(folder)) as path:
                    policy_file.write(SnapshotFile(path, f"The snapshot of {snapshot}"), target)
            except FileNotFoundError:
                raise Conflict(f"The snapshot file {snapshot.key} is missing from storage.") from None
            spaces = SnapshotFile(target).section("spaces")
            self._layout = EnvSpaces(*(to_json(rebuild(spaces[role])) for role in ("observation", "action")))
            self._size, self._sha256 = target.stat().st_size, file_sha256(target)
            store().put(self._key, target)

    def release(self, publication: Publication, message: str) -> None:
        """Makes the file the current version. The caller holds the publication's lock."""
        snapshot = self._snapshot
        publication.dataset = storing.locked_with_spaces(
            publication.project,
            publication.dataset_name,
            publication.owner,
            self._layout,
            snapshot.plan["spec"]["env"],
            "The policy",
        )
        version = publication.versions.filter(
            snapshot_sha256=snapshot.sha256
        ).first() or publication.versions.create(
            number=publication.versions.count() + 1,
            key=self._key,
            size=self._size,
            sha256=self._sha256,
            snapshot=Snapshot.objects.select_for_update().filter(pk=snapshot.pk).first(),
            snapshot_sha256=snapshot.sha256,
            source=str(snapshot),
            step=snapshot.step,
            eval_return=snapshot.eval_return,
            spec=snapshot.plan["spec"],
        )
        _set_current(publication, version, message)

    def close(self) -> None:
        delete_later(self._key)


def _set_current(publication: Publication, version: Version, message: str) -> None:
    if publication.current_id != version.pk:
        publication.current = version
        publication.save()
        Release.objects.create(version=version, message=message)
