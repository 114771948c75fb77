"""The routes that monitoring reads: `/healthz`, which needs no user, and `/metrics` for Prometheus."""

from django.contrib.auth.decorators import login_not_required
from django.db import connection
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.http import require_safe
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from redis import RedisError

from webapp.accounts.models import Role
from webapp.core import broker
from webapp.core.database import DATABASE_DOWN
from webapp.http.authentication import user_of
from webapp.operations.monitoring import REGISTRY
from webapp.projects import access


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


@require_safe
def metrics(request: HttpRequest) -> HttpResponse:
    access.require_lab_admin(user_of(request), Role.VIEWER)
    return HttpResponse(generate_latest(REGISTRY), CONTENT_TYPE_LATEST)
