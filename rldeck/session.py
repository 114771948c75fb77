"""Idempotent requests with retries, which survive a lost reply or a short outage."""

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
from rldeck.errors import ClientError, RetryLater, Unreachable

log = logging.getLogger("rldeck")

PAGE_SIZE = 1000
FIRST_DELAY_SECONDS = 0.25
MAX_DELAY_SECONDS = 5
# The server reads a whole upload, or makes a whole export, before it answers.
NO_READ_TIMEOUT = httpx.Timeout(60, read=None)

Result = TypeVar("Result")
ProgressCallback = Callable[[int], None]


class Session:
    def __init__(self, connection: Connection, retries: int) -> None:
        self.connection, self._retries = connection, retries

    def get(self, path: str, **query: Any) -> Any:
        return self._retry(lambda: self.connection.send("GET", path, params=_without_none(query)))

    def paginate(self, path: str, limit: int | None = None, **query: Any) -> Iterator[Any]:
        """Yields a list's items. One that a newer item pushes onto the next page still comes once."""
        seen: set[str] = set()
        for offset in itertools.count(0, PAGE_SIZE):
            size = PAGE_SIZE if limit is None else min(PAGE_SIZE, limit - offset)
            page = self.get(path, limit=size, offset=offset, **query) if size > 0 else {"items": []}
            yield from (item for item in page["items"] if item.get("id") not in seen)
            seen |= {item["id"] for item in page["items"] if "id" in item}
            if len(page["items"]) < PAGE_SIZE:
                return

    def request(
        self,
        method: str,
        path: str,
        body: Mapping[str, Any] | None = None,
        idempotency_key: str | None = None,
    ) -> Any:
        """Sends a request that changes something. All its retries share one idempotency key."""
        key = idempotency_key or str(uuid.uuid4())
        return self._retry(lambda: self.connection.send(method, path, body and _without_none(body), key))

    def upload(self, path: str, field: str, files: list[tuple[str, IO[bytes]]], **fields: Any) -> Any:
        """Uploads files. Only for routes that ignore a file they already have, since a retry resends it."""
        return self.upload_parts(path, [(field, file) for file in files], **fields)

    def upload_parts(self, path: str, files: list[tuple[str, tuple[str, IO[bytes]]]], **fields: Any) -> Any:
        """As `upload`, with a field for each file."""
        for _, (_, file) in files:
            # httpx takes a file's size from the disk, so nothing may be left in its buffer.
            file.flush()
        options: dict[str, Any] = {"data": _without_none(fields), "files": files, "timeout": NO_READ_TIMEOUT}
        return self._retry(lambda: self.connection.send("POST", path, **options))

    def download(
        self,
        path: str,
        target: Path,
        sha256: str | None = None,
        progress: ProgressCallback | None = None,
        **query: Any,
    ) -> Path:
        """Downloads to `target` atomically. With `sha256`, it verifies the file and resumes after a break."""
        partial = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.partial")
        try:
            with partial.open("w+b") as file:
                self._retry(lambda: self._fetch(path, _without_none(query), file, bool(sha256), progress))
                file.seek(0)
                if sha256 and hashlib.file_digest(file, "sha256").hexdigest() != sha256:
                    raise ClientError(
                        f"The download does not have the SHA-256 {sha256}, so it was discarded."
                    )
            return partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)

    def _fetch(
        self,
        path: str,
        query: dict[str, Any],
        file: IO[bytes],
        resumable: bool,
        progress: ProgressCallback | None,
    ) -> None:
        headers = {"Range": f"bytes={file.tell()}-"} if resumable and file.tell() else {}
        with self.connection.stream(
            "GET", path, params=query, headers=headers, timeout=NO_READ_TIMEOUT
        ) as reply:
            if reply.status_code != httpx.codes.PARTIAL_CONTENT:
                file.truncate(file.seek(0))
            for chunk in reply.iter_bytes():
                file.write(chunk)
                if progress:
                    progress(file.tell())

    def _retry(self, request: Callable[[], Result]) -> Result:
        failures, last_warning = 0, ""
        while True:
            try:
                return request()
            except RetryLater as reason:
                if str(reason) != last_warning:
                    log.warning("%s", last_warning := str(reason))
            except Unreachable:
                if failures == self._retries:
                    raise
                failures += 1
            time.sleep(min(FIRST_DELAY_SECONDS * 2 ** max(failures - 1, 0), MAX_DELAY_SECONDS))


def _without_none(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
