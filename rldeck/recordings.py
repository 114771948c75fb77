"""`Client.datasets` and `Client.policies`."""

import shutil
import tempfile
from os import PathLike
from pathlib import Path
from typing import Any
from urllib.parse import quote

from rldeck.replies import Dataset, Policy, Seed, Snapshot
from rldeck.session import Session


def policy_path(name: str) -> str:
    group, _, label = name.strip().lower().partition("/")
    return f"/policies/{_word(group)}/{_word(label or 'latest')}"


def _word(text: str) -> str:
    """Dots too, or `..` would lead to another route."""
    return quote(text.strip().lower() or "-", safe="").replace(".", "%2E")


class Datasets:
    def __init__(self, session: Session) -> None:
        self._session = session

    def all(self) -> list[Dataset]:
        return [Dataset(**row) for row in self._session.items("/datasets")]

    def get(self, name: str) -> Dataset:
        return Dataset(**self._session.get(f"/datasets/{_word(name)}"))

    def episodes(self, name: str) -> list[dict[str, Any]]:
        """Each one's `length`, `total_reward`, `policy_sha256`, `evaluation`, `user` and `actor`."""
        return list(self._session.items(f"/datasets/{_word(name)}/episodes"))

    def upload(self, name: str, source: str | PathLike[str], project: str | None = None) -> Dataset:
        """A Minari dataset's folder, or a zip of it. A name that exists is added to."""
        with tempfile.TemporaryDirectory() as folder:
            if (path := Path(source)).is_dir():
                path = Path(shutil.make_archive(f"{folder}/{path.resolve().name}", "zip", path))
            with path.open("rb") as file:
                return Dataset(
                    **self._session.upload(
                        "/datasets", "file", [(path.name, file)], name=name, project=project
                    )
                )

    def download(self, name: str, target: str | PathLike[str] = ".") -> Path:
        """Into a file or a folder, as a zip of one Minari dataset."""
        file = Path(target, f"{_word(name)}-v0.zip") if Path(target).is_dir() else Path(target)
        return self._session.download(f"/datasets/{_word(name)}/download", file)

    def delete(self, name: str) -> None:
        self._session.change("DELETE", f"/datasets/{_word(name)}")


class Policies:
    def __init__(self, session: Session) -> None:
        self._session = session

    def all(self) -> list[Policy]:
        return [Policy(**row) for row in self._session.items("/policies")]

    def get(self, name: str) -> Policy:
        return Policy(**self._session.get(policy_path(name)))

    def publish(
        self,
        name: str,
        snapshot: str | Snapshot | None = None,
        *,
        best_of: str | Seed | None = None,
        dataset: str | None = None,
    ) -> Policy:
        """With `best_of`, the name follows that run's best snapshot from now on."""
        ids = {"snapshot": getattr(snapshot, "id", snapshot), "run": getattr(best_of, "id", best_of)}
        return Policy(**self._session.change("POST", "/policies", {"name": name, "dataset": dataset} | ids))

    def versions(self, name: str) -> list[dict[str, Any]]:
        """Oldest first, each with the returns of its `evaluation` and its `exploring` episodes."""
        return list(self._session.items(f"{policy_path(name)}/versions"))

    def roll_back(self, name: str, version: int | None = None) -> Policy:
        return Policy(**self._session.change("POST", f"{policy_path(name)}/rollback", {"version": version}))

    def token(self, name: str, actor: str) -> str:
        """A new token that can only fetch this policy and upload its episodes."""
        return str(self._session.change("POST", f"{policy_path(name)}/tokens", {"name": actor})["token"])

    def withdraw(self, name: str) -> None:
        self._session.change("DELETE", policy_path(name))
