"""What the pages' forms share: how an action is refused or reported, and where the reader goes next."""

from collections.abc import Callable, Mapping

from django.conf import settings
from django.contrib import messages
from django.core.exceptions import ObjectDoesNotExist
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize
from django.utils.http import url_has_allowed_host_and_scheme

from rlcore.core.errors import Problem, RLCoreError, SpecError
from webapp.audit import audit_log
from webapp.core.errors import Conflict, Pending
from webapp.http import form_replies

REFUSALS = (Conflict, Pending, RLCoreError)


def perform(request: HttpRequest, actions: Mapping[str, Callable[[], object]], name: str) -> bool:
    """An action that gives text has said what it did."""
    if name not in actions:
        raise Http404
    try:
        result = actions[name]()
    except ObjectDoesNotExist:
        raise Http404 from None
    except REFUSALS as error:
        refuse(request, error)
        return False
    if isinstance(result, str) and result:
        messages.success(request, result)
    return True


def go_on(request: HttpRequest, action: Callable[[], str], otherwise: str) -> HttpResponse:
    """Performs an action that gives the address of what it made."""
    made: list[str] = []
    is_done = perform(request, {"": lambda: made.append(action())}, "")
    return redirect(made[0]) if is_done else back(request, otherwise)


def refuse(request: HttpRequest, error: Exception) -> None:
    problems = error.problems if isinstance(error, SpecError) else [Problem("", str(error))]
    form_replies.note_problems(request, problems)
    if not form_replies.is_from_script(request):
        messages.error(request, str(error))
    audit_log.mark_refused()


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{pluralize(count)}"


def show_once(request: HttpRequest, what: str, secret: str) -> None:
    messages.add_message(request, settings.SECRET_MESSAGE, secret, extra_tags=what)


def address(request: HttpRequest, path: str = "") -> str:
    """The server's URL, or that of a path from `reverse`. Behind a proxy, the request may not know it."""
    root = settings.PUBLIC_URL or request.build_absolute_uri("/").rstrip("/")
    return root + path.removeprefix(settings.PATH_PREFIX)


def back(request: HttpRequest, otherwise: str) -> HttpResponse:
    came_from = request.headers.get("Referer", "")
    return redirect(
        came_from if url_has_allowed_host_and_scheme(came_from, request.get_host()) else otherwise
    )
