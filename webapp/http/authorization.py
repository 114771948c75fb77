"""Checks a user's role in the project of whatever a URL names, before any view runs.

Reading needs a viewer, and anything else a member. Lists, and ids in a body, are the view's to narrow.
"""

from collections.abc import Callable
from typing import Any

from django.core.exceptions import ImproperlyConfigured, ObjectDoesNotExist
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.utils.deprecation import MiddlewareMixin

from webapp.accounts.models import Role, User
from webapp.audit import audit_log
from webapp.benchmarks.models import Benchmark
from webapp.code import permissions
from webapp.code.models import Code
from webapp.core.errors import Forbidden
from webapp.datasets.models import Dataset
from webapp.http.auditing import SAFE_METHODS
from webapp.http.error_pages import forbidden
from webapp.http.problems import missing
from webapp.projects import access
from webapp.projects.models import Project
from webapp.publishing.models import Publication
from webapp.runs.models import Experiment, Playback, Run, Snapshot
from webapp.sweeps.models import Sweep
from webapp.workspace.models import SavedView

_RUNS = Run.with_trash.select_related("experiment__project").only(
    "name", "seed", "experiment__name", "experiment__project"
)
# By the parts of a route: the rows that they choose from, and the field that holds them, joined by slashes.
URL_OBJECTS: dict[tuple[str, ...], tuple[QuerySet[Any], str]] = {
    ("run_id",): (_RUNS, "pk"),
    ("experiment_id",): (Experiment.objects.select_related("project"), "pk"),
    ("snapshot_id",): (Snapshot.objects.select_related("project"), "pk"),
    ("playback_id",): (Playback.objects.all(), "pk"),
    ("sweep_id",): (Sweep.objects.select_related("project"), "pk"),
    ("benchmark_id",): (Benchmark.objects.select_related("project"), "pk"),
    ("view_id",): (SavedView.objects.select_related("project"), "pk"),
    ("project_id",): (Project.objects.all(), "pk"),
    ("name",): (Dataset.objects.select_related("project"), "name"),
    ("group", "label"): (Publication.objects.select_related("project"), "name"),
    ("sha256",): (Code.objects.only("pk"), "pk"),
}
# These name nothing that belongs to a project, or only something within what another part names.
UNOWNED = ("action", "suffix", "secret", "provider_id", "token_id", "worker_id", "path", "number")


class AuthorizationMiddleware(MiddlewareMixin):
    def process_view(
        self, request: HttpRequest, view: Callable[..., Any], _: Any, parts: dict[str, Any]
    ) -> HttpResponse | None:
        if not isinstance(user := request.user, User):
            return None
        assert request.resolver_match
        route = str(request.resolver_match.url_name)
        if request.path_info.startswith("/api/"):
            audit_log.set_action(f"{request.method} {request.resolver_match.route}")
        else:
            audit_log.set_action(f"{parts.get('action', '')} {route.removesuffix('-action')}".strip())
        needed = Role.VIEWER if request.method in SAFE_METHODS else Role.MEMBER
        try:
            if target := _url_object(parts):
                _check(request, user, target, needed)
            if route not in ("check_experiment", "check_sweep", "check_benchmark"):
                access.require_scope(user, needed)
        except Forbidden as error:
            return forbidden(request, error)
        except ObjectDoesNotExist as error:
            # Just as for what does not exist.
            if request.path_info.startswith("/api/"):
                return missing(error)
            raise Http404 from None
        return None

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        return forbidden(request, error) if isinstance(error, Forbidden) else None


def _url_object(parts: dict[str, Any]) -> Any:
    """The object that the URL names.

    None if it is not there, which the view answers: a deletion may be a repeat.
    """
    if not (names := tuple(name for name in parts if name not in UNOWNED)):
        return None
    if names not in URL_OBJECTS:
        raise ImproperlyConfigured(f"Say in {__name__} whose {' and '.join(names)} is.")
    rows, field = URL_OBJECTS[names]
    return rows.filter(**{field: "/".join(parts[name] for name in names)}).first()


def _check(request: HttpRequest, user: User, target: Any, needed: Role) -> None:
    if isinstance(target, Code):
        if not permissions.may_read(user, target):
            raise Code.DoesNotExist
        return
    project = target if isinstance(target, Project) else target.project
    audit_log.add_subject(project, target)
    if not (role := access.role_in(user, project)):
        raise target.DoesNotExist
    # So that pages offer only what the reader may do.
    is_frozen = project.archived and target is not project
    vars(request).update(role=(Role.VIEWER if is_frozen else role).label, project=project)
    if role < needed or is_frozen:
        access.require(user, project, needed)
