"""Replies to a form that `forms.js` sent. Its page stays as it was typed, and is told the errors by field."""

from collections.abc import Sequence

from django.http import HttpRequest, HttpResponse, JsonResponse

from rlcore.core.errors import Problem
from webapp.http.problems import problem

_PROBLEMS = "rldeck.problems"


def is_from_script(request: HttpRequest) -> bool:
    return "X-Form" in request.headers


def note_problems(request: HttpRequest, problems: Sequence[Problem]) -> None:
    request.META[_PROBLEMS] = [*problems_of(request), *problems]


def problems_of(request: HttpRequest) -> list[Problem]:
    return list(request.META.get(_PROBLEMS, ()))


def for_script(request: HttpRequest, response: HttpResponse) -> HttpResponse:
    if problems := problems_of(request):
        return problem(422, " ".join(map(str, problems)), problems)
    # A script cannot read where a redirect leads, and following it would use the messages up.
    return JsonResponse({"location": response["Location"]}) if response.status_code == 302 else response
