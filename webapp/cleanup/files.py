"""Deletes the stored files that are queued for deletion, unless a row still refers to them."""

from typing import Any

from django.db.models.functions import Now

from webapp.code.models import Code
from webapp.core.models import DeletionHold, PendingDeletion
from webapp.core.storage import store
from webapp.datasets.models import DatasetPart
from webapp.publishing.models import Version
from webapp.runs.models import Playback, RunFile, Snapshot


def referenced_keys(among: list[str] | None = None) -> set[str]:
    """The storage keys that rows refer to: all of them, or those `among` these."""
    columns: list[tuple[Any, str]] = [
        (Snapshot, "key"),
        (Snapshot, "thin_key"),
        (Playback, "video_key"),
        (RunFile, "key"),
        (Code, "key"),
        (DatasetPart, "key"),
        (Version, "key"),
    ]
    keys: set[str] = set()
    for model, column in columns:
        rows = model.objects.filter(**{} if among is None else {f"{column}__in": among})
        keys |= set(rows.values_list(column, flat=True))
    return keys - {""}


def delete_pending() -> None:
    for deletion in list(PendingDeletion.objects.order_by("pk")[:1000]):
        keys = store().keys(deletion.path) if deletion.path.endswith("/") else [deletion.path]
        unreferenced = set(keys) - referenced_keys(keys)
        # Only now: a row that a backup can see went after its hold began.
        if DeletionHold.objects.filter(until__gt=Now()).exists():
            return
        for key in unreferenced:
            store().delete(key)
        deletion.delete()
