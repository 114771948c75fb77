"""Queues files for deletion. The scheduler carries it out, in `cleanup`."""

from webapp.core.models import PendingDeletion


def delete_later(path: str) -> None:
    """Queues a key, or with a final slash a folder. Call it in the transaction that deletes its row."""
    PendingDeletion.objects.create(path=path)
