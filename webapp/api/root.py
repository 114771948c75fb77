"""Puts the routes together, with their authentication, their errors and their OpenAPI document."""

from collections.abc import Callable
from functools import wraps
from importlib.metadata import version
from typing import Any

from django.core.exceptions import ObjectDoesNotExist
from django.http import Http404, HttpRequest, HttpResponse
from ninja import NinjaAPI, Swagger
from ninja.errors import HttpError, ValidationError
from ninja.renderers import JSONRenderer
from ninja.security import HttpBearer, django_auth

from rlcore.core.errors import CodeError, DatasetError, Problem, SnapshotError, SpecError
from webapp.api import (
    analysis,
    benchmarks,
    catalog,
    code,
    datasets,
    experiments,
    files,
    metrics,
    openapi,
    playbacks,
    policies,
    projects,
    runs,
    snapshots,
    sweeps,
    workers,
)
from webapp.audit import audit_log
from webapp.code.probes import NoWorker
from webapp.core.database import DATABASE_DOWN, DISK_FULL, is_disk_full_error
from webapp.core.errors import Conflict, Forbidden, Pending
from webapp.http.problems import missing, problem


class BearerAuth(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> Any:
        # The middleware has already looked the token up.
        return request.user if request.user.is_authenticated else None


class StrictJSON(JSONRenderer):
    json_dumps_params = {"allow_nan": False}


class API(NinjaAPI):
    def get_openapi_schema(self, **options: Any) -> Any:
        return openapi.completed(super().get_openapi_schema(**options))

    def get_openapi_operation_id(self, operation: Any) -> str:
        return str(operation.view_func.__name__)


api = API(
    title="rldeck",
    version=version("rldeck"),
    description="Launch, watch and resume reinforcement-learning runs.",
    urls_namespace="api",
    # The token first: the cookie's check would refuse a POST that has no CSRF token.
    auth=[BearerAuth(), django_auth],
    renderer=StrictJSON(),
    docs=Swagger(settings={"validatorUrl": None}),
)


def _audited(view: Callable[..., Any]) -> Callable[..., Any]:
    """Names the audit log's entry after the view, as a route has one name for all its methods."""

    @wraps(view)
    def named(*args: Any, **options: Any) -> Any:
        audit_log.set_action(view.__name__)
        return view(*args, **options)

    return named


api.add_decorator(_audited)
for module in (
    experiments,
    benchmarks,
    sweeps,
    code,
    runs,
    metrics,
    files,
    snapshots,
    playbacks,
    datasets,
    policies,
    analysis,
    workers,
    projects,
    catalog,
):
    api.add_router("", module.router)


def _error_reply(request: HttpRequest, error: Any) -> HttpResponse:
    match error:
        case Forbidden():
            return problem(403, str(error), error.problems)
        case CodeError():
            return problem(422, str(error), error.problems, traceback=error.traceback)
        case SpecError():
            return problem(422, str(error), error.problems)
        case SnapshotError() | DatasetError():
            return problem(422, str(error), [Problem("file", str(error))])
        case ValidationError():
            faults = [Problem(str(detail["loc"][-1]), f"{detail['msg']}.") for detail in error.errors]
            return _error_reply(request, SpecError(*faults))
        case Conflict() | NoWorker():
            return problem(409, str(error))
        case Pending():
            reply = problem(503, f"{error} Send the same request again.", pending=str(error))
            reply["Retry-After"] = 1
            return reply
        case Http404() | ObjectDoesNotExist():
            return missing(error)
        case HttpError():
            return problem(error.status_code, str(error))
    return problem(
        503, DISK_FULL if is_disk_full_error(error) else "The database cannot be reached. Try again shortly."
    )


_REFUSALS = (
    SpecError,
    SnapshotError,
    DatasetError,
    ValidationError,
    Conflict,
    Pending,
    Http404,
    ObjectDoesNotExist,
    HttpError,
)
for kind in (*_REFUSALS, *DATABASE_DOWN):
    api.add_exception_handler(kind, _error_reply)
