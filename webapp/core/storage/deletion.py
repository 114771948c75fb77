"""Queues files for deletion. The scheduler carries it out, in `cleanup`."""

from webapp.core.models import Disposal


def dispose_later(path: str) -> None:
    Disposal.objects.create(path=path)
