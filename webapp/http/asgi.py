"""The web process's ASGI application: request limits, then static files, then Django."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

from asgiref.sync import sync_to_async
from django.conf import settings
from django.contrib.staticfiles import finders
from django.core.handlers.asgi import ASGIHandler
from django.db import connection
from django.http import HttpRequest, HttpResponseBase
from servestatic import ServeStaticASGI

from webapp.http.request_limits import Application, Receive, Send, with_request_limits

# Also the most database connections that views hold.
VIEW_THREADS = 24


class Handler(ASGIHandler):
    """Runs middleware and view in one go, on threads that keep their database connections.

    Django's own changes threads at each middleware and connects anew for each request: 10 to 30 ms in all.
    """

    def __init__(self) -> None:
        self.load_middleware(is_async=False)
        threads = ThreadPoolExecutor(VIEW_THREADS, "view")
        self._on_a_thread = sync_to_async(self._respond, thread_sensitive=False, executor=threads)

    async def get_response_async(self, request: HttpRequest) -> HttpResponseBase:
        return await self._on_a_thread(request)

    def _respond(self, request: HttpRequest) -> HttpResponseBase:
        # The database may have restarted since this thread's last request.
        if connection.connection is not None and not connection.is_usable():
            connection.close()
        connection.queries_log.clear()
        return self.get_response(request)


def application() -> Application:
    django: Any = Handler()
    served = ServeStaticASGI(django, max_age=0, allow_all_origins=False)
    for finder in finders.get_finders():
        for storage in vars(finder)["storages"].values():
            served.add_files(storage.location, settings.STATIC_URL + getattr(storage, "prefix", ""))
    return _under_path_prefix(with_request_limits(served))


def _under_path_prefix(application: Application) -> Application:
    """Adds the public URL's path where it is missing, as in a health check or a command on this machine."""

    async def prefixed(scope: dict[str, Any], receive: Receive, send: Send) -> None:
        if not f"{scope['path']}/".startswith(f"{settings.PATH_PREFIX}/"):
            scope = scope | {"path": settings.PATH_PREFIX + scope["path"]}
        await application(scope, receive, send)

    return prefixed
