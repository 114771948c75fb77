"""The Idempotency-Key header."""

from collections.abc import Callable
from typing import Annotated

from django.http import HttpRequest
from ninja import Header

from webapp.accounts import idempotency
from webapp.http.authentication import user_of

IdempotencyKey = Annotated[
    str, Header(alias="Idempotency-Key", description="A repeat with the same key takes effect only once.")
]


def once(request: HttpRequest, key: str, action: Callable[[], object]) -> str:
    """Gives the id of what the action made, if anything."""
    return idempotency.once(user_of(request), key, [request.method, request.path, request.body.hex()], action)
