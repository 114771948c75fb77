"""Idempotency keys: a request whose reply was lost can be made again, and takes effect once."""

import hashlib
import json
from collections.abc import Callable
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from rlcore.core.errors import SpecError, spec_error
from webapp.accounts.models import Receipt, User

MAX_KEY_LENGTH = 200
KEPT = timedelta(days=7)


def key_reused() -> SpecError:
    return spec_error("Idempotency-Key", "This key was used for another request. Give a new one.")


def checked_key(key: str) -> str:
    if len(key) > MAX_KEY_LENGTH or not key.isprintable():
        raise spec_error("Idempotency-Key", f"Must be printable text of {MAX_KEY_LENGTH} characters at most.")
    return key


def digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


@transaction.atomic
def once(user: User, key: str, content: object, action: Callable[[], object]) -> str:
    """Gives the id of what `action` made, now or the first time. A refusal leaves no receipt."""
    if not checked_key(key):
        return str(getattr(action(), "pk", ""))
    receipt, new = Receipt.objects.get_or_create(user=user, key=key, defaults={"digest": digest(content)})
    if receipt.digest != digest(content):
        raise key_reused()
    if new:
        receipt.made = str(getattr(action(), "pk", ""))
        receipt.save()
    return receipt.made


def forget_old() -> None:
    Receipt.objects.filter(created__lt=timezone.now() - KEPT).delete()
