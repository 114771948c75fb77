"""What a request gets when no view can answer it: a page, or problem details under /api/."""

from django.conf import settings
from django.core.exceptions import DisallowedHost, RequestDataTooBig, TooManyFieldsSent, TooManyFilesSent
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string

from webapp.core.errors import Forbidden
from webapp.http.problems import problem


def failure(request: HttpRequest, status: int, title: str, detail: str) -> HttpResponse:
    if request.path_info.startswith("/api/"):
        return problem(status, detail)
    # Without the request, so that the page needs no database.
    return HttpResponse(
        render_to_string("failure.html", {"title": title, "detail": detail, "status": status}), status=status
    )


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    match exception:
        case TooManyFilesSent():
            detail = (
                f"A request may have {settings.DATA_UPLOAD_MAX_NUMBER_FILES} files at most. "
                "Send more logs with `rldeck import`, or as a tar file to /api/v1/imports/archive."
            )
        case TooManyFieldsSent():
            detail = f"A request may have {settings.DATA_UPLOAD_MAX_NUMBER_FIELDS:,} fields at most."
        case RequestDataTooBig():
            detail = (
                f"A request's fields may have {settings.DATA_UPLOAD_MAX_MEMORY_SIZE / 2**20:g} MiB at most."
            )
        case DisallowedHost():
            detail = "The request names a host that is not in RLDECK_PUBLIC_URL."
        case _:
            detail = "The request is malformed."
    return failure(request, 400, "Bad request", detail)


def forbidden(request: HttpRequest, error: Forbidden) -> HttpResponse:
    if request.path_info.startswith("/api/"):
        return problem(403, str(error), error.problems)
    return failure(request, 403, "Not allowed", error.problems[0].message)


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return failure(
        request,
        404,
        "Not found",
        "Nothing is at this address. It may have been deleted, or be in a project that you are not in.",
    )


def server_error(request: HttpRequest) -> HttpResponse:
    detail = "The server could not answer, and its log says why. Training does not depend on it."
    return failure(request, 500, "Something broke", detail)
