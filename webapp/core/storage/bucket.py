"""Snapshot files in a bucket: s3://KEY:SECRET@BUCKET/PREFIX?endpoint=URL&region=NAME."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

import boto3
from boto3.exceptions import Boto3Error
from boto3.s3.transfer import TransferConfig
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from webapp.core.ids import new_id
from webapp.core.storage.folder import PIECE_BYTES

# Four parts of 16 MiB are in flight at most, whatever the file's size.
_TRANSFER = TransferConfig(multipart_chunksize=16 * 2**20, max_concurrency=4, max_io_queue=32)


class BucketStore:
    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        options = dict(parse_qsl(parts.query))
        self._bucket = parts.hostname or ""
        self._prefix = f"{parts.path.strip('/')}/".lstrip("/")
        self._client = boto3.session.Session().client(
            "s3",
            endpoint_url=options.get("endpoint"),
            region_name=options.get("region"),
            aws_access_key_id=unquote(parts.username) if parts.username else None,
            aws_secret_access_key=unquote(parts.password) if parts.password else None,
            config=Config(
                connect_timeout=5,
                read_timeout=30,
                retries={"mode": "standard"},
                # Many S3-compatible servers lack the newer checksums. Snapshots carry their own hashes.
                request_checksum_calculation="when_required",
                response_checksum_validation="when_required",
            ),
        )

    def put(self, key: str, source: Path) -> None:
        with _as_os_errors(key):
            self._client.upload_file(str(source), self._bucket, self._prefix + key, Config=_TRANSFER)

    @contextmanager
    def local_copy(self, key: str, scratch: Path) -> Iterator[Path]:
        copy = scratch / f"{new_id()}.zip"
        try:
            with _as_os_errors(key):
                self._client.download_file(self._bucket, self._prefix + key, str(copy), Config=_TRANSFER)
            yield copy
        finally:
            copy.unlink(missing_ok=True)

    def read(self, key: str, start: int, stop: int) -> Iterator[bytes]:
        with _as_os_errors(key):
            wanted = f"bytes={start}-{stop - 1}"
            reply = self._client.get_object(Bucket=self._bucket, Key=self._prefix + key, Range=wanted)
            with closing(reply["Body"]) as body:
                yield from body.iter_chunks(PIECE_BYTES)

    def size(self, key: str) -> int:
        with _as_os_errors(key):
            return self._client.head_object(Bucket=self._bucket, Key=self._prefix + key)["ContentLength"]

    def keys(self, prefix: str) -> list[str]:
        with _as_os_errors(prefix):
            listing = self._client.get_paginator("list_objects_v2")
            pages = listing.paginate(Bucket=self._bucket, Prefix=self._prefix + prefix)
            return [
                item["Key"].removeprefix(self._prefix) for page in pages for item in page.get("Contents", [])
            ]

    def delete(self, key: str) -> None:
        with _as_os_errors(key):
            self._client.delete_object(Bucket=self._bucket, Key=self._prefix + key)

    def free_bytes(self) -> None:
        return None


@contextmanager
def _as_os_errors(key: str) -> Iterator[None]:
    try:
        yield
    except ClientError as error:
        missing = error.response["Error"]["Code"] in ("404", "NoSuchKey")
        raise (FileNotFoundError(key) if missing else OSError(str(error))) from error
    except (BotoCoreError, Boto3Error) as error:
        raise OSError(str(error)) from error
