"""`rldeck import`: uploads training folders, and folders of TensorBoard and CSV logs, as runs."""

import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from rlcore.core.errors import RLCoreError
from rlcore.training.folder_layout import is_training_folder
from rldeck.commands import output
from rldeck.commands.import_folder import FolderImport, IncompleteImport
from rldeck.connection import Connection
from rldeck.errors import CommandError, Refused
from rldeck.session import Session
from webapp.core import log_files
from webapp.core.datafolder import DataFolder

RETRIES = 2
_OUTCOMES = {
    "created": "{:,} points",
    "extended": "{:,} new points",
    "unchanged": "nothing new",
    "skipped": "left as it is",
}


def run(
    data: DataFolder, root: Path, labels: dict[str, str | None], code: Path | None, as_json: bool
) -> None:
    """Imports each folder under `root`. One that fails does not stop the others."""
    if not (folders := dict(_find(root := root.resolve()))):
        if root.name.startswith("seed-") and is_training_folder(root.parent):
            raise CommandError(f"{root} is one seed of {root.parent}. Import that folder.")
        raise CommandError(f"{root} holds no {log_files.DESCRIPTION}, and nothing that `rldeck train` wrote.")
    session, replies, failures = Session(Connection(data), RETRIES), {}, 0
    fields = {name: value for name, value in labels.items() if value}
    for path, logs in folders.items():
        # As a browser's upload names it.
        folder = os.fsencode(path.relative_to(root.parent)).decode(errors="replace")
        imports: Iterator[tuple[str, Any]]
        if logs:
            imports = _upload(session, fields, folder, logs)
        else:
            imports = FolderImport(session, path, fields, code).seeds(folder)
        try:
            for name, reply in imports:
                replies[name] = reply
                print(_describe(name, reply, session.connection.url), file=sys.stderr if as_json else None)
        except BrokenPipeError:
            raise
        except (Refused, IncompleteImport, RLCoreError, OSError) as error:
            # A training folder has a project and permissions of its own, so the next may be allowed.
            if isinstance(error, Refused) and error.problem["status"] in ((401, 403) if logs else (401,)):
                raise
            print(output.sanitize(f"{folder}: {error}"), file=sys.stderr)
            failures += 1
    if as_json:
        output.print_json(replies)
    if failures:
        raise CommandError(f"Not imported: {failures} of {len(folders)} folders.")


def _describe(name: str, reply: dict[str, Any], url: str) -> str:
    outcome = _OUTCOMES[reply["outcome"]].format(reply["points"])
    if count := reply.get("snapshots"):
        outcome += f" and {count:,} snapshot{'s' * (count > 1)}"
    if "snapshots" in reply:
        outcome += ", {state} at step {step:,}".format(**reply["run"])
    return output.sanitize(
        "\n  ".join([f"{name}: {outcome}. {url}/runs/{reply['run']['id']}", *reply["notes"]])
    )


def _find(root: Path) -> Iterator[tuple[Path, list[Path]]]:
    """Yields each folder of logs with its log files, and each training folder with none."""
    for folder, subfolders, names in os.walk(root, onerror=_raise):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        if is_training_folder(Path(folder)):
            yield Path(folder), []
        elif paths := [Path(folder, name) for name in sorted(names) if log_files.kind(name)]:
            yield Path(folder), paths


def _raise(error: OSError) -> None:
    raise error


def _upload(
    session: Session, fields: dict[str, str], folder: str, paths: list[Path]
) -> Iterator[tuple[str, Any]]:
    with contextlib.ExitStack() as stack:
        files = [(path.name, stack.enter_context(_frozen_copy(path))) for path in paths]
        yield folder, session.upload("/imports", "files", files, folder=folder, **fields)


@contextlib.contextmanager
def _frozen_copy(path: Path) -> Iterator[IO[bytes]]:
    """Copies a log, since one that grows during the upload would overrun the request's Content-Length."""
    with path.open("rb") as source, tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(source, copy)
        copy.seek(0)
        yield copy
