"""Sends a file from storage, whole or by range."""

import re

from django.http import HttpRequest, HttpResponseBase
from django.utils.cache import get_conditional_response

from webapp.api.bodies import attachment
from webapp.core.storage import store
from webapp.http.problems import problem

_ONE_RANGE = re.compile(r"bytes=(\d{1,18})-(\d{1,18})?|bytes=-(\d{1,18})", re.ASCII)
_CONTENT_TYPES = {"zip": "application/zip", "webm": "video/webm"}


def stored_file(
    request: HttpRequest,
    key: str,
    version: str,
    file_name: str,
    expected_size: int | None = None,
    content_type: str = "",
) -> HttpResponseBase:
    try:
        size = store().size(key)
    except FileNotFoundError:
        return problem(409, f"The file {key} is missing from storage.")
    if expected_size not in (None, size):
        return problem(409, f"The file {key} is damaged: its size has changed.")
    etag = f'"{version}"'
    if known := get_conditional_response(request, etag):
        known["ETag"] = etag
        return known
    unchanged = request.headers.get("If-Range", etag) == etag
    part = _byte_range(request.headers.get("Range", ""), size) if unchanged else None
    start, stop = part or (0, size)
    reply: HttpResponseBase
    if part and start >= stop:
        reply = problem(416, f"The file has {size} bytes.")
        reply["Content-Range"] = f"bytes */{size}"
        return reply
    pieces = store().read(key, start, stop) if size else iter(())
    reply = attachment(pieces, content_type or _CONTENT_TYPES[key.rpartition(".")[2]], file_name)
    reply["Content-Length"], reply["Accept-Ranges"], reply["ETag"] = stop - start, "bytes", etag
    if part:
        reply.status_code, reply["Content-Range"] = 206, f"bytes {start}-{stop - 1}/{size}"
    return reply


def _byte_range(header: str, size: int) -> tuple[int, int] | None:
    """The requested range. None for anything but one range, which RFC 9110 lets a server ignore."""
    if not (match := _ONE_RANGE.fullmatch(header)):
        return None
    first, last, suffix = match.groups()
    return (max(size - int(suffix), 0), size) if suffix else (int(first), min(int(last or size) + 1, size))
