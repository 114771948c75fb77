"""Brings snapshot files into the database: from a trainer, or from a user's upload."""

import tempfile
from pathlib import Path
from typing import Any

from django.core.files.uploadedfile import TemporaryUploadedFile, UploadedFile
from django.db.models import Count, F, Sum

from rlcore.core.errors import SnapshotError, SpecError, spec_error
from rlcore.planning.validation import ValidationRequest
from rlcore.snapshots.manifest import ADD_STATISTICS, IMPORTED_FROM
from rlcore.snapshots.reader import SnapshotFile
from rlcore.spec import text
from webapp.accounts.models import User
from webapp.audit import audit_log
from webapp.core.errors import Conflict, Forbidden
from webapp.core.ids import file_stem, new_id
from webapp.core.storage import store
from webapp.people.members import get_or_create_project
from webapp.projects import access
from webapp.runs import sb3_models, validation
from webapp.runs.models import RunFile, Snapshot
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
    return _path_of(sent), _verified(_path_of(sent), str(sent.name))


def _path_of(sent: "UploadedFile[Any]") -> Path:
    assert isinstance(sent, TemporaryUploadedFile)
    return Path(sent.temporary_file_path())


def _verified(path: Path, name: str) -> SnapshotFile:
    file = SnapshotFile(path, name)
    file.verify()
    if file.policy_only and IMPORTED_FROM not in file.manifest.runtime:
        raise SnapshotError(f"{name} holds only a policy, so it cannot be resumed. Upload a whole snapshot.")
    return file


def upload(
    user: User,
    sent: "UploadedFile[Any]",
    project_name: str | None = None,
    code: str | None = None,
    env: str | None = None,
    spec: str = "",
) -> Snapshot:
    """Stores a user's snapshot, by default in the project that it names, or another library's model.

    It refuses a file that is damaged, or that this install could not resume.
    `code` is the stored code for a file that needs some: what `rldeck train` writes names none.
    """
    path, name = _path_of(sent), str(sent.name)
    if name.lower().endswith((".pkl", ".pickle")):
        raise SnapshotError(
            f"{name} is a pickle, which is never loaded. Is it a VecNormalize? {ADD_STATISTICS}"
        )
    if not sb3_models.is_model(path):
        file = _verified(path, name)
        if env or spec:
            raise spec_error("env", f"Leave it out: {name} is a snapshot, which names its own environment.")
        return _store(user, path, name, file, project_name, code)
    more = text.parse(spec.encode(), "yaml") if spec.strip() not in ("", "{}") else {}
    with tempfile.TemporaryDirectory() as folder:
        given, converted = {"env": env, "project": project_name, "code": code}, Path(folder, "snapshot.zip")
        sb3_models.convert(user, path, name, converted, given, more)
        return _store(user, converted, name, _verified(converted, name), project_name, code)


def _store(
    user: User, path: Path, name: str, file: SnapshotFile, project_name: str | None, code: str | None
) -> Snapshot:
    with_code = {"code": code} if code and file.manifest.plan.spec.runs_own_code else {}
    try:
        request = ValidationRequest(experiment=file.manifest.plan.spec.model_dump(mode="json") | with_code)
        validation.without_inputs(user, [request])[0].raise_for_problems()
    except Forbidden:
        raise
    except SpecError as error:
        raise SnapshotError(f"{name} cannot be resumed here. {error}") from None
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
    kept = RunFile.objects.filter(access.within(user, "run__experiment__project")).exclude(key="")
    return totals | kept.aggregate(file_bytes=Sum("size", default=0)) | {"free_bytes": store().free_bytes()}


def file_name(snapshot: Snapshot, suffix: str) -> str:
    spec = snapshot.plan["spec"]
    name = file_stem(snapshot.run.experiment.name if snapshot.run else spec["name"], "snapshot")
    return f"{name}-seed-{spec['seeds'][0]}-step-{snapshot.step}{suffix}"
