"""Errors as RFC 9457 problem details."""

from collections.abc import Iterable
from http import HTTPStatus
from typing import Any

from django.http import JsonResponse

from rlcore.core.errors import Problem

CONTENT_TYPE = "application/problem+json"


def problem_body(status: int, detail: str, errors: Iterable[Problem] = ()) -> dict[str, Any]:
    return {
        "type": "about:blank",
        "title": HTTPStatus(status).phrase,
        "status": status,
        "detail": detail,
        "errors": [error._asdict() for error in errors],
    }


def problem(status: int, detail: str, errors: Iterable[Problem] = (), **more: object) -> JsonResponse:
    return JsonResponse(problem_body(status, detail, errors) | more, status=status, content_type=CONTENT_TYPE)


def missing(error: Exception) -> JsonResponse:
    model = type(error).__qualname__.partition(".")[0]
    by_name = {
        "Dataset": "No dataset has that name.",
        "Publication": "No policy is published under that name.",
    }
    return problem(404, by_name.get(model, "Nothing has that id."))
