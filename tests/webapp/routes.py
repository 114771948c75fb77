"""Every route that the server has."""

import itertools
import re

from django.urls import URLResolver, get_resolver

PART = re.compile(r"<(?:\w+:)?(\w+)>")
OPEN = {
    "/sign-in",
    "/sign-in/<str:secret>",
    "/invitation/<slug:secret>",
    "/shared/<slug:secret>",
    "/sso/<slug:provider_id>",
    "/sso/<slug:provider_id>/callback",
    "/healthz",
}


def every_route(patterns=None, prefix="/"):
    routes = set()
    for pattern in get_resolver().url_patterns if patterns is None else patterns:
        route = prefix + str(pattern.pattern)
        routes |= every_route(pattern.url_patterns, route) if isinstance(pattern, URLResolver) else {route}
    return routes


def paths(route, parts):
    """With each choice for each of its parts."""
    for values in itertools.product(*(parts[name] for name in PART.findall(route))):
        yield PART.sub("{}", route).format(*values)
