"""Joins a dataset's stored files into one, for download."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from webapp.core.errors import Conflict
from webapp.core.storage import store
from webapp.core.storage.folder import PIECE_BYTES
from webapp.datasets import reader
from webapp.datasets.models import Dataset


def joined(dataset: Dataset) -> Iterator[bytes]:
    """Streams one zipped Minari dataset, whose episodes say who sent them. It is made before this returns."""
    if not (parts := list(dataset.parts.filter(withdrawal=None).select_related("user"))):
        raise Conflict(f"{dataset} holds no episode yet.")
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        try:
            paths = [cleanup.enter_context(store().local_copy(part.key, folder)) for part in parts]
        except FileNotFoundError:
            raise Conflict(f"A file of {dataset} is missing from storage.") from None
        tagged = [
            (str(path), {"user": str(part.user), "actor": part.actor})
            for path, part in zip(paths, parts, strict=True)
        ]
        reader.join(tagged, folder / "joined.zip", dataset.name, dataset.layout)
        # An open file outlasts its folder.
        file = (folder / "joined.zip").open("rb")

    def pieces() -> Iterator[bytes]:
        with file:
            yield from iter(lambda: file.read(PIECE_BYTES), b"")

    return pieces()
