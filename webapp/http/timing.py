"""Times each request for Prometheus."""

import time
from collections.abc import Callable

from django.http import HttpRequest, HttpResponseBase

from webapp.operations.monitoring import REQUEST_SECONDS


class TimingMiddleware:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponseBase]) -> None:
        self._get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        began, response = time.monotonic(), self._get_response(request)
        # The pattern and not the path, which would make a series for each run, and give secrets away.
        route = f"/{request.resolver_match.route}" if request.resolver_match else ""
        REQUEST_SECONDS.labels(route, f"{response.status_code // 100}xx").observe(time.monotonic() - began)
        return response
