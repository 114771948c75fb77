"""What a request gets when no view can answer it: a page, or problem details under /api/."""

from django.conf import settings
from django.core.exceptions import DisallowedHost, RequestDataTooBig, TooManyFieldsSent, TooManyFilesSent
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.loader import render_to_string
from django.utils.deprecation import MiddlewareMixin

from webapp.core.errors import Forbidden
from webapp.http.form_replies import is_from_script
from webapp.http.problems import problem


def _wants_json(request: HttpRequest) -> bool:
    return request.path_info.startswith("/api/") or is_from_script(request)


def failure(request: HttpRequest, status: int, title: str, detail: str) -> HttpResponse:
    if _wants_json(request):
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
    if _wants_json(request):
        return problem(403, str(error), error.problems)
    return failure(request, 403, "Not allowed", error.problems[0].message)


def permission_denied(request: HttpRequest, exception: Exception) -> HttpResponse:
    return failure(request, 403, "Not allowed", "You may not do that.")


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    # Signing in changes the token, so that form is out of date in every other tab.
    if request.path_info == "/sign-in" and request.user.is_authenticated:
        return redirect("workspace")
    detail = "Nothing was done, as you have signed in or out since this page was loaded. Reload it."
    return failure(request, 403, "That page is out of date", f"{detail} The check said: {reason}")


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


class WrongMethodMiddleware(MiddlewareMixin):
    """Django and django-ninja answer a 405 in plain text or with nothing, and have no hook to change that."""

    def process_response(self, request: HttpRequest, response: HttpResponse) -> HttpResponse:
        if response.status_code != 405:
            return response
        detail = f"This route takes {response['Allow']}."
        for_people = "This address is only for a form or a link to use. Go back to the page that led here."
        reply = failure(request, 405, "Not a page", detail if _wants_json(request) else for_people)
        reply["Allow"] = response["Allow"]
        return reply
