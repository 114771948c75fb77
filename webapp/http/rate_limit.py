"""Limits the requests of each user, and of anonymous clients by address. Each web process counts its own."""

import math
import time
from collections.abc import Callable

from django.conf import settings
from django.http import HttpRequest, HttpResponseBase
from limits import RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import FixedWindowRateLimiter

from webapp.http.error_pages import failure


class RateLimitMiddleware:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponseBase]) -> None:
        self._get_response, self._limiter = get_response, FixedWindowRateLimiter(MemoryStorage())

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        # It must answer while the database cannot say who asks.
        if request.path_info == "/healthz":
            return self._get_response(request)
        if request.user.is_authenticated:
            # An actor has its own allowance, so that it cannot use up that of the user who made its token.
            actor = request.META.get("rldeck.actor")
            allowed, who = settings.MAX_REQUESTS_PER_MINUTE, f"{request.user.pk} {actor and actor.pk}"
        else:
            allowed, who = settings.MAX_ANONYMOUS_REQUESTS_PER_MINUTE, f"at {request.META.get('REMOTE_ADDR')}"
        if self._limiter.hit(limit := RateLimitItemPerMinute(allowed), who):
            return self._get_response(request)
        wait = max(math.ceil(self._limiter.get_window_stats(limit, who).reset_time - time.time()), 1)
        detail = f"That is over the limit of {allowed:,} requests a minute. Try again in {wait} s."
        reply = failure(request, 429, "Too many requests", detail)
        reply["Retry-After"] = wait
        return reply
