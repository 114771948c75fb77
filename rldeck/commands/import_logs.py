"""`rldeck import`: uploads folders of TensorBoard and CSV logs as runs."""

import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from rldeck.commands import output
from rldeck.connection import Connection
from rldeck.errors import CommandError, Refused
from rldeck.session import Session
from webapp.core import log_files
from webapp.core.datafolder import DataFolder

RETRIES = 2
_OUTCOMES = {"created": "{:,} points", "extended": "{:,} new points", "unchanged": "nothing new"}


def run(data: DataFolder, root: Path, labels: dict[str, str | None], as_json: bool) -> None:
    """Imports each folder of logs under `root`. One that fails does not stop the others."""
    if not (folders := dict(_find_logs(root.resolve()))):
        raise CommandError(f"{root} holds no {log_files.DESCRIPTION}.")
    session, replies = Session(Connection(data), RETRIES), {}
    fields = {name: value for name, value in labels.items() if value}
    for folder, paths in folders.items():
        try:
            replies[folder] = reply = _upload(session, fields | {"folder": folder}, paths)
        except (Refused, OSError) as error:
            if isinstance(error, Refused) and error.problem["status"] in (401, 403):
                raise
            print(f"{folder}: {error}", file=sys.stderr)
        else:
            url = f"{session.connection.url}/runs/{reply['run']['id']}"
            line = f"{folder}: {_OUTCOMES[reply['outcome']].format(reply['points'])}. {url}"
            print(output.sanitize("\n  ".join([line, *reply["notes"]])), file=sys.stderr if as_json else None)
    if as_json:
        output.print_json(replies)
    if failures := len(folders) - len(replies):
        raise CommandError(f"Not imported: {failures} of {len(folders)} folders.")


def _find_logs(root: Path) -> Iterator[tuple[str, list[Path]]]:
    """Yields each folder's log files, under its path from `root` on, as a browser's upload names it."""
    for folder, subfolders, names in os.walk(root, onerror=_raise):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        if paths := [Path(folder, name) for name in sorted(names) if log_files.kind(name)]:
            yield os.fsencode(Path(folder).relative_to(root.parent)).decode(errors="replace"), paths


def _raise(error: OSError) -> None:
    raise error


def _upload(session: Session, fields: dict[str, str], paths: list[Path]) -> Any:
    with contextlib.ExitStack() as stack:
        return session.upload(
            "/imports",
            "files",
            [(path.name, stack.enter_context(_frozen_copy(path))) for path in paths],
            **fields,
        )


@contextlib.contextmanager
def _frozen_copy(path: Path) -> Iterator[IO[bytes]]:
    """Copies a log, since one that grows during the upload would overrun the request's Content-Length."""
    with path.open("rb") as source, tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(source, copy)
        copy.seek(0)
        yield copy
