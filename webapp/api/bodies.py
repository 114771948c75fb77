"""Reads what a request sends, and sends what is too large to hold."""

from collections.abc import AsyncIterator, Iterator
from typing import Any

import pydantic_core
from asgiref.sync import sync_to_async
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.utils.http import content_disposition_header

from rlcore.core.errors import spec_error
from rlcore.spec import text

_SYNTAXES: dict[str, text.Syntax] = {"yaml": "yaml", "x-yaml": "yaml", "toml": "toml"}


def read_body(request: HttpRequest) -> dict[str, Any]:
    """Parses a body as JSON, unless the Content-Type says YAML or TOML."""
    subtype = (request.content_type or "").rpartition("/")[2]
    return text.parse(request.body, _SYNTAXES.get(subtype, "json")) if request.body.strip() else {}


def read_numbers(request: HttpRequest) -> Any:
    """Parses JSON with far more values than a spec may have."""
    try:
        return pydantic_core.from_json(request.body)
    except ValueError as error:
        raise spec_error("", f"Not valid JSON: {error}.") from None


async def one_by_one(pieces: Iterator[bytes]) -> AsyncIterator[bytes]:
    """Streams a plain iterator, all of which Django would gather under ASGI before it sent any."""
    while (piece := await sync_to_async(lambda: next(pieces, None))()) is not None:
        yield piece


def attachment(pieces: Iterator[bytes], content_type: str, file_name: str) -> StreamingHttpResponse:
    return StreamingHttpResponse(one_by_one(pieces), content_type, headers=_attachment_headers(file_name))


def small_attachment(content: bytes, content_type: str, file_name: str) -> HttpResponse:
    return HttpResponse(content, content_type, headers=_attachment_headers(file_name))


def _attachment_headers(file_name: str) -> dict[str, str]:
    return {"Content-Disposition": str(content_disposition_header(as_attachment=True, filename=file_name))}
