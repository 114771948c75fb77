"""Gathers the files that repeat a run or an experiment, and streams them as one zip."""

import stat
import tempfile
import time
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from rlcore.core.errors import RLCoreError
from rlcore.spec import reproduction
from webapp.accounts.models import User
from webapp.code import archive as code_archive
from webapp.code import permissions
from webapp.code.models import Code
from webapp.core.errors import Conflict, Forbidden
from webapp.core.storage import store
from webapp.core.storage.folder import PIECE_BYTES
from webapp.datasets import reader
from webapp.datasets.models import Dataset, DatasetPart
from webapp.exchange.export import StreamBuffer
from webapp.exchange.reproduction import record, texts
from webapp.projects import access
from webapp.runs import inputs
from webapp.runs.models import Experiment, Run, Snapshot


class _Member(NamedTuple):
    name: str
    size: int
    pieces: Iterator[bytes]
    mode: int = 0o644


def zipped(user: User, subject: Run | Experiment) -> Iterator[bytes]:
    """Whatever can be refused is refused before this returns, since a reply that has begun cannot be."""
    experiment = subject.experiment if isinstance(subject, Run) else subject
    runs = [subject] if isinstance(subject, Run) else subject.runs_in_order()
    recorded = record.of_runs(subject.id, experiment, runs)
    runs = [run for run in runs if run.runtime]
    code = _readable_code(user, recorded.spec.code)
    with ExitStack() as cleanup:
        scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        folder = scratch / "folder"
        folder.mkdir()
        try:
            stored = list(_snapshots(user, experiment, runs))
            if recorded.spec.dataset:
                stored += _dataset(user, runs[0], folder, scratch)
            if code:
                with store().local_copy(code.key, scratch) as path:
                    code_archive.unpack(path, code.sha256, folder / reproduction.CODE)
        except FileNotFoundError:
            raise Conflict("A file of its code or its dataset is missing from storage.") from None
        except RLCoreError as error:
            raise error if isinstance(error, Forbidden) else Conflict(str(error)) from None
        for name, content in {
            "README.md": texts.readme(recorded, experiment.name, code),
            reproduction.SPEC: texts.spec_file(recorded),
            reproduction.REQUIREMENTS: texts.requirements(recorded),
            reproduction.RECORD: recorded.model_dump_json(indent=2),
        }.items():
            (folder / name).write_text(content, encoding="utf-8")
        members = [*_files_in(folder), *stored]
        return _stream(reproduction.folder_name(subject.id), members, cleanup.pop_all())


def _readable_code(user: User, sha256: str | None) -> Code | None:
    if not sha256:
        return None
    if not (code := Code.objects.filter(pk=sha256).first()):
        raise Conflict("This cannot be reproduced. Its code is not stored on this server.")
    if not permissions.may_read(user, code):
        raise Forbidden("code", "You may not read its code.")
    return code


def _snapshots(user: User, experiment: Experiment, runs: Sequence[Run]) -> Iterator[_Member]:
    if record.starts_warm(runs[0]):
        _check_readable(user, experiment.start, "start_from", "The snapshot that it starts from")
        assert experiment.start
        yield _stored(reproduction.START_FROM, experiment.start)
    for run in runs:
        if run.origin:
            _check_readable(user, run.origin, "origin", "The snapshot that it was forked from")
            yield _stored(reproduction.origin_name(run.spec["seeds"][0]), run.origin)


def _dataset(user: User, run: Run, folder: Path, scratch: Path) -> list[_Member]:
    """The parts that the dataset had at the launch. Several are joined into `folder`."""
    parts = list(inputs.parts(run.spec)) if run.experiment.dataset else []
    dataset = run.experiment.dataset if parts else None
    _check_readable(user, dataset, "dataset", "Its dataset")
    assert dataset
    if len(parts) == 1:
        return [_stored(reproduction.DATASET, parts[0])]
    with ExitStack() as copies:
        paths = [copies.enter_context(store().local_copy(part.key, scratch)) for part in parts]
        untagged: list[tuple[str, dict[str, str]]] = [(str(path), {}) for path in paths]
        reader.join(untagged, folder / reproduction.DATASET, dataset.name, dataset.layout)
    return []


def _check_readable(user: User, source: Snapshot | Dataset | None, field: str, what: str) -> None:
    if not source:
        raise Conflict(f"This cannot be reproduced. {what} is not stored on this server.")
    if not access.role_in(user, source.project):
        raise Forbidden(field, f"{what} belongs to a project that you may not read.")


def _stored(name: str, row: Snapshot | DatasetPart) -> _Member:
    try:
        size = store().size(row.key)
    except FileNotFoundError:
        raise Conflict(f"The file {row.key} is missing from storage.") from None
    if size != row.size:
        raise Conflict(f"The file {row.key} is damaged: its size has changed.")
    return _Member(name, size, store().read(row.key, 0, size))


def _files_in(folder: Path) -> Iterator[_Member]:
    for path in sorted(folder.rglob("*")):
        if path.is_file():
            status = path.stat()
            mode = 0o755 if status.st_mode & stat.S_IXUSR else 0o644
            yield _Member(path.relative_to(folder).as_posix(), status.st_size, _pieces_of(path), mode)


def _pieces_of(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while piece := file.read(PIECE_BYTES):
            yield piece


def _stream(top_folder: str, members: Sequence[_Member], cleanup: ExitStack) -> Iterator[bytes]:
    buffer = StreamBuffer()
    with cleanup, zipfile.ZipFile(buffer, "w") as archive:
        for member in members:
            info = zipfile.ZipInfo(f"{top_folder}/{member.name}", time.localtime()[:6])
            # With the size, zipfile knows whether the member needs ZIP64.
            info.file_size, info.external_attr = member.size, (stat.S_IFREG | member.mode) << 16
            info.compress_type = zipfile.ZIP_STORED if member.name.endswith(".zip") else zipfile.ZIP_DEFLATED
            with archive.open(info, "w") as file:
                for piece in member.pieces:
                    file.write(piece)
                    yield buffer.take()
    yield buffer.take()
