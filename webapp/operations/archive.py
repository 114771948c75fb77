"""What a backup's folder holds. docs/reference/file-formats.md describes it."""

import base64
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from django.db import models
from pydantic import BaseModel

from rlcore.core.errors import RLCoreError

FORMAT_VERSION = 1
MANIFEST, TABLES, FILES = "manifest.json", "tables", "files"
# Sessions are signed with the install's own key, and a hold is the backup's own.
# The last is a hold's label in the backups of release 0.2.0.
LEFT_OUT = ("sessions.Session", "core.DeletionHold", "runs.Hold")


class BackupError(RLCoreError):
    pass


class BackupManifest(BaseModel):
    format_version: int
    release: str
    made: datetime
    migrations: list[tuple[str, str]]
    """The last migration of each app. They fix the tables' columns."""
    rows: dict[str, int]
    sha256: dict[str, str]
    """The hash of every other file in the folder."""
    missing: list[str]

    def __str__(self) -> str:
        files = sum(name.startswith(f"{FILES}/") for name in self.sha256)
        made = self.made.astimezone(UTC)
        return f"{self.rows['runs.Run']:,} runs and {files:,} files as of {made:%Y-%m-%d %H:%M} UTC"


def table_file(model: type[models.Model]) -> str:
    return f"{TABLES}/{model._meta.label}.jsonl.gz"


def backed_up(every: Iterable[type[models.Model]]) -> list[type[models.Model]]:
    return [model for model in every if model._meta.label not in LEFT_OUT]


def as_json(value: Any) -> str:
    """Encodes what JSON has no type for. Each field's `to_python` reads it back."""
    return value.isoformat() if isinstance(value, datetime) else base64.b64encode(value).decode()
