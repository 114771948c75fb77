"""Requests that outlast a lost reply or a short outage, and take effect once."""

import hashlib
import itertools
import logging
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any, TypeVar

import httpx

from rldeck.connection import Connection
from rldeck.errors import ClientError, Pending, Unreachable

log = logging.getLogger("rldeck")

PAGE = 1000
FIRST_DELAY_SECONDS = 0.25
LONGEST_DELAY_SECONDS = 5
# The server reads a whole upload, or makes a whole export, before it answers.
UNHURRIED = httpx.Timeout(60, read=None)

Result = TypeVar("Result")
Progress = Callable[[int], None]


class Session:
    def __init__(self, connection: Connection, retries: int) -> None:
        self.connection, self._retries = connection, retries

    def get(self, path: str, **query: Any) -> Any:
        return self._retrying(lambda: self.connection.send("GET", path, params=_given(query)))

    def items(self, path: str, limit: int | None = None, **query: Any) -> Iterator[Any]:
        """Page by page. A row that a newer one pushes onto the next page still comes once."""
        seen: set[str] = set()
        for offset in itertools.count(0, PAGE):
            wanted = PAGE if limit is None else min(PAGE, limit - offset)
            page = self.get(path, limit=wanted, offset=offset, **query) if wanted > 0 else {"items": []}
            yield from (item for item in page["items"] if item.get("id") not in seen)
            seen |= {item["id"] for item in page["items"] if "id" in item}
            if len(page["items"]) < PAGE:
                return

    def change(
        self, method: str, path: str, body: Mapping[str, Any] | None = None, key: str | None = None
    ) -> Any:
        # One key for all tries.
        key = key or str(uuid.uuid4())
        return self._retrying(lambda: self.connection.send(method, path, body and _given(body), key))

    def upload(self, path: str, field: str, files: list[tuple[str, IO[bytes]]], **fields: Any) -> Any:
        """For routes that know a file when it comes again."""
        options: dict[str, Any] = {
            "data": _given(fields),
            "files": [(field, file) for file in files],
            "timeout": UNHURRIED,
        }
        return self._retrying(lambda: self.connection.send("POST", path, **options))

    def download(
        self,
        path: str,
        target: Path,
        sha256: str | None = None,
        progress: Progress | None = None,
        **query: Any,
    ) -> Path:
        """The file appears only once it is whole. With its hash, a broken transfer goes on where it was."""
        unfinished = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.partial")
        try:
            with unfinished.open("w+b") as file:
                self._retrying(lambda: self._fetch(path, _given(query), file, bool(sha256), progress))
                file.seek(0)
                if sha256 and hashlib.file_digest(file, "sha256").hexdigest() != sha256:
                    raise ClientError(f"What came does not have the SHA-256 {sha256}, so it was not kept.")
            return unfinished.replace(target)
        finally:
            unfinished.unlink(missing_ok=True)

    def _fetch(
        self, path: str, query: dict[str, Any], file: IO[bytes], resumable: bool, progress: Progress | None
    ) -> None:
        headers = {"Range": f"bytes={file.tell()}-"} if resumable and file.tell() else {}
        with self.connection.stream("GET", path, params=query, headers=headers, timeout=UNHURRIED) as reply:
            if reply.status_code != httpx.codes.PARTIAL_CONTENT:
                file.truncate(file.seek(0))
            for piece in reply.iter_bytes():
                file.write(piece)
                if progress:
                    progress(file.tell())

    def _retrying(self, request: Callable[[], Result]) -> Result:
        faults, said = 0, ""
        while True:
            try:
                return request()
            except Pending as cause:
                if str(cause) != said:
                    log.warning("%s", said := str(cause))
            except Unreachable:
                if faults == self._retries:
                    raise
                faults += 1
            time.sleep(min(FIRST_DELAY_SECONDS * 2 ** max(faults - 1, 0), LONGEST_DELAY_SECONDS))


def _given(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
