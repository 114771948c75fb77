"""`Client.datasets`: the offline datasets on the server."""

import shutil
import tempfile
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

from rldeck.replies import Dataset
from rldeck.routes import dataset_path, quote_name
from rldeck.session import Session


class DatasetClient:
    def __init__(self, session: Session) -> None:
        self._session = session

    def all(self) -> list[Dataset]:
        return [Dataset(**row) for row in self._session.paginate("/datasets")]

    def get(self, name: str) -> Dataset:
        return Dataset(**self._session.get(dataset_path(name)))

    def episodes(self, name: str) -> list[dict[str, Any]]:
        """For each: `length`, `total_reward`, `policy_sha256`, `evaluation`, `user`, `actor` and `part`."""
        return list(self._session.paginate(f"{dataset_path(name)}/episodes"))

    def upload(self, name: str, source: str | PathLike[str], project: str | None = None) -> Dataset:
        """Uploads a Minari dataset's folder, or a zip of it. A dataset of that name is appended to."""
        with tempfile.TemporaryDirectory() as folder:
            if (path := Path(source)).is_dir():
                path = Path(shutil.make_archive(f"{folder}/{path.resolve().name}", "zip", path))
            with path.open("rb") as file:
                row = self._session.upload(
                    "/datasets", "file", [(path.name, file)], name=name, project=project
                )
        return Dataset(**row)

    def download(self, name: str, target: str | PathLike[str] = ".") -> Path:
        """Downloads a dataset to a file or into a folder, as a zip in Minari's format."""
        file = Path(target, f"{quote_name(name)}-v0.zip") if Path(target).is_dir() else Path(target)
        return self._session.download(f"{dataset_path(name)}/download", file)

    def withdraw(self, name: str, parts: Iterable[str]) -> Dataset:
        """Keeps the episodes of these parts from later runs. The runs that have used them are unchanged."""
        return Dataset(
            **self._session.request("POST", f"{dataset_path(name)}/withdraw", {"parts": list(parts)})
        )

    def delete(self, name: str) -> None:
        self._session.request("DELETE", dataset_path(name))
