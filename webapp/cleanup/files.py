"""Deletes the stored files that are queued for deletion, unless a row still refers to them."""

from typing import Any

from django.db.models.functions import Now

from webapp.code.models import Code
from webapp.core.models import Disposal, Hold
from webapp.core.storage import store
from webapp.datasets.models import Part
from webapp.publishing.models import Version
from webapp.runs.models import Playback, Snapshot


def named_files(among: list[str] | None = None) -> set[str]:
    """The keys that rows name."""
    columns: dict[Any, str] = {
        Snapshot: "key",
        Playback: "video_key",
        Code: "key",
        Part: "key",
        Version: "key",
    }
    found: set[str] = set()
    for model, column in columns.items():
        rows = model.objects.filter(**{} if among is None else {f"{column}__in": among})
        found |= set(rows.values_list(column, flat=True))
    return found - {""}


def dispose() -> None:
    for disposal in list(Disposal.objects.order_by("pk")[:1000]):
        keys = store().keys(disposal.path) if disposal.path.endswith("/") else [disposal.path]
        unnamed = set(keys) - named_files(keys)
        # Only now: a row that a backup can see went after its hold began.
        if Hold.objects.filter(until__gt=Now()).exists():
            return
        for key in unnamed:
            store().delete(key)
        disposal.delete()
