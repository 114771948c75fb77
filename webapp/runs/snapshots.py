"""Brings snapshot files into the database: from a trainer, or from a user's upload."""

from pathlib import Path
from typing import Any

from django.core.files.uploadedfile import TemporaryUploadedFile, UploadedFile
from django.db.models import Count, F, Sum

from rlcore.core.errors import SnapshotError, SpecError
from rlcore.planning.validation import ValidationRequest
from rlcore.snapshots.reader import SnapshotFile
from webapp.accounts.models import User
from webapp.audit import audit_log
from webapp.core.errors import Conflict, Forbidden
from webapp.core.ids import file_stem, new_id
from webapp.core.storage import store
from webapp.people.members import get_or_create_project
from webapp.projects import access
from webapp.runs import validation
from webapp.runs.models import Snapshot
from webapp.worker_interface.payloads import SnapshotInfo


def new_row(info: SnapshotInfo, **fields: Any) -> Snapshot:
    """An unsaved row for a snapshot file."""
    # A script reports only its return.
    score = info.score if "score" in info.plan["spec"].get("evaluation", {}) else info.eval_return
    return Snapshot(**info.model_dump(exclude={"file_name", "score", "thin_file"}), score=score, **fields)


def check_has_policy(snapshot: Snapshot) -> None:
    if snapshot.of_script:
        raise Conflict("This snapshot holds a script's own files, in which rldeck knows no policy.")


def received(sent: "UploadedFile[Any]") -> tuple[Path, SnapshotFile]:
    """An uploaded file, once it has proved to be a whole snapshot."""
    assert isinstance(sent, TemporaryUploadedFile)
    path, name = Path(sent.temporary_file_path()), str(sent.name)
    file = SnapshotFile(path, name)
    file.verify()
    if file.policy_only:
        raise SnapshotError(f"{name} holds only a policy, so it cannot be resumed. Upload a whole snapshot.")
    return path, file


def upload(
    user: User, sent: "UploadedFile[Any]", project_name: str | None = None, code: str | None = None
) -> Snapshot:
    """Stores a user's snapshot, by default in the project that it names.

    It refuses a file that is damaged, or that this install could not resume.
    `code` is the stored code for a file that needs some: what `rldeck train` writes names none.
    """
    path, file = received(sent)
    with_code = {"code": code} if code and file.manifest.plan.spec.runs_own_code else {}
    try:
        request = ValidationRequest(experiment=file.manifest.plan.spec.model_dump(mode="json") | with_code)
        validation.without_inputs(user, [request])[0].raise_for_problems()
    except Forbidden:
        raise
    except SpecError as error:
        raise SnapshotError(f"{sent.name} cannot be resumed here. {error}") from None
    project = get_or_create_project(user, project_name or file.manifest.plan.spec.project)
    snapshot = new_row(
        SnapshotInfo.of_file(path), key=f"uploads/{new_id()}.zip", uploader=user, project=project
    )
    snapshot.plan["spec"] |= {"project": project.name} | with_code
    # A file that is known here keeps its run's history, and the upload repairs any damage to the stored copy.
    snapshot = Snapshot.objects.visible().filter(sha256=snapshot.sha256, project=project).first() or snapshot
    store().put(snapshot.key, path)
    if snapshot._state.adding:
        snapshot.save()
    audit_log.add_subject(project, snapshot)
    return snapshot


def usage(user: User) -> dict[str, Any]:
    totals = Snapshot.objects.filter(access.within(user)).aggregate(
        snapshots=Count("pk"), used_bytes=Sum(F("size") + F("thin_size"), default=0)
    )
    return totals | {"free_bytes": store().free_bytes()}


def file_name(snapshot: Snapshot, suffix: str) -> str:
    spec = snapshot.plan["spec"]
    name = file_stem(snapshot.run.experiment.name if snapshot.run else spec["name"], "snapshot")
    return f"{name}-seed-{spec['seeds'][0]}-step-{snapshot.step}{suffix}"
