"""Where snapshot files live: a folder, or an S3-compatible bucket."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path
from typing import Protocol
from urllib.parse import urlsplit
from urllib.request import url2pathname

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

from webapp.core.storage.folder import FolderStore


class Store(Protocol):
    """A store of files. A missing one raises `FileNotFoundError`, and any other fault another `OSError`."""

    def put(self, key: str, source: Path) -> None:
        """Stores a file, which appears whole or not at all."""

    def local_copy(self, key: str, scratch: Path) -> AbstractContextManager[Path]:
        """A path to read the file from. If it must be fetched, it goes into `scratch`."""

    def read(self, key: str, start: int, stop: int) -> Iterator[bytes]: ...

    def size(self, key: str) -> int: ...

    def keys(self, prefix: str) -> list[str]:
        """The files under a prefix that ends in a slash."""

    def delete(self, key: str) -> None: ...

    def free_bytes(self) -> int | None: ...


def store() -> Store:
    return _store_at(settings.STORAGE_URL)


@cache
def _store_at(url: str) -> Store:
    parts = urlsplit(url)
    if parts.scheme == "file":
        return FolderStore(Path(url2pathname(parts.path)))
    if parts.scheme != "s3":
        raise ImproperlyConfigured("RLDECK_STORAGE_URL must begin with file:// or s3://.")
    try:
        from webapp.core.storage.bucket import BucketStore
    except ImportError:
        raise ImproperlyConfigured(
            "S3 storage needs a package that is missing. Run: pip install boto3"
        ) from None
    return BucketStore(url)
