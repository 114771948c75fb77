"""What the pages' buttons share: a refusal becomes a message, and the reader goes back where they were."""

from collections.abc import Callable, Mapping

from django.conf import settings
from django.contrib import messages
from django.core.exceptions import ObjectDoesNotExist
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.http import url_has_allowed_host_and_scheme

from rlcore.core.errors import RLCoreError
from webapp.audit import audit_log
from webapp.core.errors import Conflict


def perform(request: HttpRequest, actions: Mapping[str, Callable[[], object]], name: str) -> bool:
    if name not in actions:
        raise Http404
    try:
        actions[name]()
    except ObjectDoesNotExist:
        raise Http404 from None
    except (Conflict, RLCoreError) as error:
        refuse(request, error)
        return False
    return True


def refuse(request: HttpRequest, error: Exception) -> None:
    messages.error(request, str(error))
    audit_log.mark_refused()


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
