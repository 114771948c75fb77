"""The protocol of `rldeck worker --url`: each call is a POST to /worker/NAME, with its arguments as JSON.

It is private, and no part of the REST API. Raise `PROTOCOL_VERSION` when a call or a payload changes.
"""

import json
from enum import IntEnum
from typing import Any

from pydantic import BaseModel

PROTOCOL_VERSION = "2"
PATH = "/worker/"
PIECE_BYTES = 4 * 2**20

VERSION_HEADER = "Rldeck-Worker-Protocol"
"""On every request and reply, so it also tells the server's replies from a proxy's."""
SHA256_HEADER = "Rldeck-Sha256"
"""The hash of the body."""
ARGUMENTS_HEADER = "Rldeck-Arguments"
"""The arguments, where the body is a piece of a file."""


class Status(IntEnum):
    """The ways in which a call fails."""

    OTHER_VERSION = 400
    BAD_TOKEN = 401
    FILE_MISSING = 404
    LEASE_LOST = 409
    BAD_ARGUMENTS = 422
    STORAGE_FAULT = 500
    UNAVAILABLE = 503
    DISK_FULL = 507


def encode(value: Any) -> bytes:
    """JSON that keeps NaN and infinities, where pydantic's own encoder writes null."""
    return json.dumps(value, default=BaseModel.model_dump, separators=(",", ":")).encode()
