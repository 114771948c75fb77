"""Builds the paths of REST routes from ids and names, so that neither can lead to another route."""

from typing import Any
from urllib.parse import quote

from rldeck.errors import ClientError


def id_of(item: Any) -> str:
    """The id of a reply object, or the argument itself if it is an id already."""
    return item if isinstance(item, str) else str(item.id)


def item_path(collection: str, item: object, *rest: str) -> str:
    if not (item_id := id_of(item)).isalnum():
        raise ClientError(f"{item_id!r} is not an id. An id has only letters and digits.")
    return "/".join(["", collection, item_id, *rest])


def file_path(run: object, path: str) -> str:
    if {"", ".", ".."} & set(path.split("/")):
        raise ClientError(f"{path!r} is not a file's path, such as videos/episode-0.mp4.")
    return item_path("runs", run, "files", quote(path))


def dataset_path(name: str) -> str:
    return f"/datasets/{quote_name(name)}"


def policy_path(name: str) -> str:
    group, _, label = name.strip().lower().partition("/")
    return f"/policies/{quote_name(group)}/{quote_name(label or 'latest')}"


def quote_name(name: str) -> str:
    """Quotes a name as one path segment. Dots are quoted too, or `..` would lead to another route."""
    return quote(name.strip().lower() or "-", safe="").replace(".", "%2E")
