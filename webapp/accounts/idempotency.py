"""Idempotency keys: a request whose reply was lost can be made again, and takes effect once."""

import hashlib
import json
from collections.abc import Callable
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from rlcore.core.errors import SpecError, spec_error
from webapp.accounts.models import IdempotencyRecord, User

MAX_KEY_LENGTH = 200
KEPT = timedelta(days=7)


def key_reuse_error() -> SpecError:
    return spec_error("Idempotency-Key", "This key was used for another request. Give a new one.")


def checked_key(key: str) -> str:
    if len(key) > MAX_KEY_LENGTH or not key.isprintable():
        raise spec_error("Idempotency-Key", f"Must be printable text of {MAX_KEY_LENGTH} characters at most.")
    return key


def digest(content: object) -> str:
    """The SHA-256 of any JSON value."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


@transaction.atomic
def once(user: User, key: str, content: object, action: Callable[[], object]) -> str:
    """Gives the id of what `action` made, now or the first time. A refusal leaves no record."""
    if not checked_key(key):
        return str(getattr(action(), "pk", ""))
    record, new = IdempotencyRecord.objects.get_or_create(
        user=user, key=key, defaults={"digest": digest(content)}
    )
    if record.digest != digest(content):
        raise key_reuse_error()
    if new:
        record.made = str(getattr(action(), "pk", ""))
        record.save()
    return record.made


def claim(key: str) -> tuple[IdempotencyRecord, bool]:
    """A form's record, and whether it is new. Its view may wait for a worker, so no transaction spans it."""
    return IdempotencyRecord.objects.get_or_create(user=None, key=key)


def delete_expired() -> None:
    IdempotencyRecord.objects.filter(created__lt=timezone.now() - KEPT).delete()
