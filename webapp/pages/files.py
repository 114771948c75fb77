"""A script's files on its run's page."""

import re
from typing import Any

from django.core.paginator import Paginator
from django.urls import reverse

from webapp.runs import files
from webapp.runs.models import Run

FILES_PER_PAGE = 100
MEDIA_SHOWN = 500


def files_context(run: Run, page_number: str | None) -> dict[str, Any]:
    kept = sorted(files.kept(run).values_list("path", "size", "sha256"), key=lambda row: _natural(row[0]))
    media = [
        {"path": path, "version": sha256[:12], "is_video": kind.startswith("video/")}
        for path, _, sha256 in kept
        if (kind := files.content_type(path)).startswith(("video/", "image/"))
    ]
    return {
        "files": Paginator(kept, FILES_PER_PAGE).get_page(page_number),
        "file_bytes": sum(size for _, size, _ in kept),
        "left_out": list(files.left_out(run)),
        "media": {"url": reverse("api:list_files", args=[run.id]), "files": media[-MEDIA_SHOWN:]},
    }


def _natural(path: str) -> str:
    """Sorts episode-8 before episode-27."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), path)
