"""`rldeck import`."""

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


def run(data: DataFolder, top: Path, given: dict[str, str | None], as_json: bool) -> None:
    """One folder that cannot be read does not keep the others out."""
    if not (folders := dict(_logs(top.resolve()))):
        raise CommandError(f"{top} holds no {log_files.DESCRIPTION}.")
    session, replies = Session(Connection(data), RETRIES), {}
    fields = {name: value for name, value in given.items() if value}
    for folder, paths in folders.items():
        try:
            replies[folder] = reply = _send(session, fields | {"folder": folder}, paths)
        except (Refused, OSError) as error:
            if isinstance(error, Refused) and error.problem["status"] in (401, 403):
                raise
            print(f"{folder}: {error}", file=sys.stderr)
        else:
            address = f"{session.connection.url}/runs/{reply['run']['id']}"
            line = f"{folder}: {_OUTCOMES[reply['outcome']].format(reply['points'])}. {address}"
            print(output.harmless("\n  ".join([line, *reply["notes"]])), file=sys.stderr if as_json else None)
    if as_json:
        output.print_json(replies)
    if faults := len(folders) - len(replies):
        raise CommandError(f"Not imported: {faults} of {len(folders)} folders.")


def _logs(top: Path) -> Iterator[tuple[str, list[Path]]]:
    """By the folder's path from `top` on, as a browser gives it too."""
    for folder, inner, names in os.walk(top, onerror=_raise):
        inner[:] = sorted(name for name in inner if not name.startswith("."))
        if paths := [Path(folder, name) for name in sorted(names) if log_files.kind(name)]:
            yield os.fsencode(Path(folder).relative_to(top.parent)).decode(errors="replace"), paths


def _raise(error: OSError) -> None:
    raise error


def _send(session: Session, fields: dict[str, str], paths: list[Path]) -> Any:
    with contextlib.ExitStack() as stack:
        return session.upload(
            "/imports",
            "files",
            [(path.name, stack.enter_context(_as_it_is_now(path))) for path in paths],
            **fields,
        )


@contextlib.contextmanager
def _as_it_is_now(path: Path) -> Iterator[IO[bytes]]:
    """A copy, since a log that grows while it is sent would overrun the length that the request declared."""
    with path.open("rb") as source, tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(source, copy)
        copy.seek(0)
        yield copy
