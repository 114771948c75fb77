"""Snapshot files in a folder."""

import contextlib
import errno
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from rlcore.core.files import sync_folder
from webapp.core.ids import new_id

PIECE_BYTES = 2**20


class FolderStore:
    def __init__(self, root: Path) -> None:
        self._root = root

    def put(self, key: str, source: Path) -> None:
        target = self._root / key
        target.parent.mkdir(parents=True, exist_ok=True)
        unfinished = target.with_name(f".{new_id()}.partial")
        try:
            try:
                os.link(source, unfinished)
            except OSError as error:
                if error.errno not in (errno.EXDEV, errno.EPERM, errno.ENOTSUP):
                    raise
                shutil.copyfile(source, unfinished)
            with unfinished.open("rb") as file:
                os.fsync(file.fileno())
            unfinished.replace(target)
        finally:
            unfinished.unlink(missing_ok=True)
        for folder in Path(key).parents:
            sync_folder(self._root / folder)

    @contextlib.contextmanager
    def local_copy(self, key: str, scratch: Path) -> Iterator[Path]:
        yield (self._root / key).resolve(strict=True)

    def read(self, key: str, start: int, stop: int) -> Iterator[bytes]:
        with (self._root / key).open("rb") as file:
            file.seek(start)
            while piece := file.read(min(PIECE_BYTES, stop - file.tell())):
                yield piece

    def size(self, key: str) -> int:
        return (self._root / key).stat().st_size

    def keys(self, prefix: str) -> list[str]:
        paths = (self._root / prefix).rglob("*")
        return [path.relative_to(self._root).as_posix() for path in paths if path.is_file()]

    def delete(self, key: str) -> None:
        (self._root / key).unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            # Empty folders go too, up to the one that all runs share.
            for folder in Path(key).parents[:-2]:
                (self._root / folder).rmdir()

    def free_bytes(self) -> int:
        # Not by making the folder, which a full disk may refuse.
        return shutil.disk_usage(next(filter(Path.exists, (self._root, *self._root.parents)))).free
