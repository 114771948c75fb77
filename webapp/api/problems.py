"""Errors as RFC 9457 problem details."""

from collections.abc import Iterable
from http import HTTPStatus
from typing import Any

from django.http import JsonResponse

from rlcore.errors import Problem

CONTENT_TYPE = "application/problem+json"


def problem_body(status: int, detail: str, errors: Iterable[Problem] = ()) -> dict[str, Any]:
    return {
        "type": "about:blank",
        "title": HTTPStatus(status).phrase,
        "status": status,
        "detail": detail,
        "errors": [error._asdict() for error in errors],
    }


def problem(status: int, detail: str, errors: Iterable[Problem] = ()) -> JsonResponse:
    return JsonResponse(problem_body(status, detail, errors), status=status, content_type=CONTENT_TYPE)
