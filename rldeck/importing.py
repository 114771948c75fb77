"""`rldeck import`."""

import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from rldeck.client import Client, Refused
from rldeck.errors import CommandError
from webapp import lognames
from webapp.datafolder import DataFolder

_OUTCOMES = {"created": "{:,} points", "extended": "{:,} new points", "unchanged": "nothing new"}


def run(data: DataFolder, top: Path, given: dict[str, str | None]) -> None:
    """One folder that cannot be read does not keep the others out."""
    if not (folders := dict(_logs(top.resolve()))):
        raise CommandError(f"{top} holds no {lognames.DESCRIPTION}.")
    client, faults = Client(data), 0
    fields = {name: value for name, value in given.items() if value}
    for folder, paths in folders.items():
        try:
            reply = _send(client, fields | {"folder": folder}, paths)
        except (Refused, OSError) as error:
            if isinstance(error, Refused) and error.problem["status"] in (401, 403):
                raise
            faults += 1
            print(f"{folder}: {error}", file=sys.stderr)
        else:
            address = f"{client.url}/runs/{reply['run']['id']}"
            print(f"{folder}: {_OUTCOMES[reply['outcome']].format(reply['points'])}. {address}")
            for note in reply["notes"]:
                print(f"  {note}")
    if faults:
        raise CommandError(f"Not imported: {faults} of {len(folders)} folders.")


def _logs(top: Path) -> Iterator[tuple[str, list[Path]]]:
    """By the folder's path from `top` on, as a browser gives it too."""
    for folder, inner, names in os.walk(top, onerror=_raise):
        inner[:] = sorted(name for name in inner if not name.startswith("."))
        if paths := [Path(folder, name) for name in sorted(names) if lognames.kind(name)]:
            yield os.fsencode(Path(folder).relative_to(top.parent)).decode(errors="replace"), paths


def _raise(error: OSError) -> None:
    raise error


def _send(client: Client, fields: dict[str, str], paths: list[Path]) -> Any:
    with contextlib.ExitStack() as stack:
        return client.upload(
            "/imports", fields, [(path.name, stack.enter_context(_as_it_is_now(path))) for path in paths]
        )


@contextlib.contextmanager
def _as_it_is_now(path: Path) -> Iterator[IO[bytes]]:
    """A copy, since a log that grows while it is sent would overrun the length that the request declared."""
    with path.open("rb") as source, tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(source, copy)
        copy.seek(0)
        yield copy
