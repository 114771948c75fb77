"""The files of an upload of logs: those of one folder, or a tar file of a whole tree."""

import tarfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO, Any

from django.core.files.uploadedfile import TemporaryUploadedFile, UploadedFile

from rlcore.logs.files import LogFile
from rlcore.logs.parsed import UnreadableLog

MAX_FILES = 200_000
MAX_PATH_LENGTH = 2000


def path_of(text: str) -> PurePosixPath:
    printable = "".join(sign if sign.isprintable() else "?" for sign in text[-MAX_PATH_LENGTH:])
    return PurePosixPath(*(part for part in printable.replace("\\", "/").split("/") if part.strip(". ")))


def _on_disk(upload: "UploadedFile[Any]") -> Path:
    assert isinstance(upload, TemporaryUploadedFile)
    return Path(upload.temporary_file_path())


def of_folder(folder: str, uploads: Sequence["UploadedFile[Any]"]) -> list[LogFile]:
    path = PurePosixPath(*path_of(folder).parts or ["imported"])
    return [LogFile.on_disk(_on_disk(upload), path / str(upload.name)) for upload in uploads]


@contextmanager
def of_archive(upload: "UploadedFile[Any]") -> Iterator[list[LogFile]]:
    """Nothing is unpacked. It must not be compressed, so that no file is larger than the upload."""
    try:
        with tarfile.open(_on_disk(upload), "r:") as archive:
            members = list(islice(archive, MAX_FILES + 1))
            if len(members) > MAX_FILES:
                raise UnreadableLog(f"The archive has over {MAX_FILES:,} files. Import its folders apart.")
            paths = {
                member: path_of(member.name)
                for member in members
                if member.isfile() and not member.issparse()
            }
            yield [
                LogFile(
                    path if path.parent.parts else "imported" / path,
                    member.size,
                    partial(_open, archive, member),
                )
                for member, path in paths.items()
            ]
    except tarfile.TarError as error:
        raise UnreadableLog(f"{upload.name} is not a whole, uncompressed tar file: {error}.") from None


def _open(archive: tarfile.TarFile, member: tarfile.TarInfo) -> IO[bytes]:
    content = archive.extractfile(member)
    assert content
    return content
