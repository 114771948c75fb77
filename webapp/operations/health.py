"""The one route that tells a stranger anything: whether the server can do its work."""

from django.contrib.auth.decorators import login_not_required
from django.db import connection
from django.http import HttpRequest, JsonResponse
from redis import RedisError

from webapp.core import broker
from webapp.core.retry import DATABASE_DOWN


@login_not_required
def healthz(request: HttpRequest) -> JsonResponse:
    reached = {"database": True, "redis": True}
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1")
    except DATABASE_DOWN:
        reached["database"] = False
    try:
        broker.client().ping()
    except RedisError:
        reached["redis"] = False
    return JsonResponse(reached, status=200 if all(reached.values()) else 503)
