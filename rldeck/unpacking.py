"""Unpacks a downloaded zip of one folder, never over a user's files."""

import stat
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path

from rldeck.errors import ClientError


def fetch_folder(download: Callable[[Path], object], target: Path) -> None:
    """`download` saves the zip at the path that it is given. `target` must be new or empty."""
    _check_free(target)
    beside = next(folder for folder in (target.absolute(), *target.absolute().parents) if folder.is_dir())
    # On the target's file system, so that large files are moved and not copied.
    with tempfile.TemporaryDirectory(prefix=".rldeck-", dir=beside) as name:
        scratch = Path(name)
        download(scratch / "download.zip")
        try:
            _unpack(scratch / "download.zip", scratch / "unpacked")
            (folder,) = (scratch / "unpacked").iterdir()
        except (zipfile.BadZipFile, ValueError) as error:
            raise ClientError(f"The download is damaged, so it was discarded: {error}.") from None
        _check_free(target, scratch.name)
        target.mkdir(parents=True, exist_ok=True)
        for entry in folder.iterdir():
            entry.rename(target / entry.name)


def _check_free(target: Path, ours: str = "") -> None:
    if target.exists() and (not target.is_dir() or any(entry.name != ours for entry in target.iterdir())):
        raise ClientError(f"{target} exists already, and is left as it is. Give a new or an empty folder.")


def _unpack(file: Path, folder: Path) -> None:
    with zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            # It keeps each path within the folder, but drops the mode.
            path = Path(archive.extract(member, folder))
            if member.external_attr >> 16 & stat.S_IXUSR:
                path.chmod(0o755)
