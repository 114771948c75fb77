"""The bar: its groups of pages, and the project that its switcher has chosen."""

from typing import NamedTuple
from urllib.parse import urlencode

from django.db.models import Q
from django.http import Http404, HttpRequest
from django.urls import reverse

from rlcore.core.errors import SpecError
from webapp.http.authentication import user_of
from webapp.projects import access
from webapp.projects.models import Project

# These keep to the project that `?project=` names.
_SCOPED = ("workspace", "runs", "benchmarks", "sweeps", "snapshots", "policies", "datasets")


class Link(NamedTuple):
    title: str
    url: str
    is_current: bool


def _named_project(request: HttpRequest) -> Project | None:
    name = request.GET.get("project", "")
    try:
        project = access.find_project(name) if name and "\0" not in name else None
    except SpecError:
        return None
    return project if project and access.role_in(user_of(request), project) else None


def chosen_project(request: HttpRequest) -> Project | None:
    if not (project := _named_project(request)) and request.GET.get("project"):
        raise Http404
    return project


def in_chosen_project(request: HttpRequest, path: str = "project") -> Q:
    """As `access.within`, for a list that follows the switcher."""
    project = chosen_project(request)
    return Q(**{path: project}) if project else access.within(user_of(request), path)


class Bar:
    def __init__(self, request: HttpRequest, may_add: bool) -> None:
        self._user, self._may_add = user_of(request), may_add
        self._here = request.resolver_match.url_name if request.resolver_match else ""
        self.project: Project | None = vars(request).get("project") or _named_project(request)

    def _links(self, titles: dict[str, str]) -> list[Link]:
        return [
            Link(
                title,
                reverse(route) + _query(self.project if route in _SCOPED else None),
                route == self._here,
            )
            for route, title in titles.items()
        ]

    @property
    def groups(self) -> dict[str, list[Link]]:
        experiments = {"runs": "Runs", "benchmarks": "Benchmarks", "sweeps": "Sweeps"}
        experiments |= {"import": "Import"} if self._may_add else {}
        return {
            "Workspace": self._links({"workspace": "Workspace"}),
            "Experiments": self._links(experiments | {"trash": "Trash"}),
            "Library": self._links(
                {"snapshots": "Snapshots", "policies": "Policies", "datasets": "Datasets"}
            ),
            "Workers": self._links({"workers": "Workers"}),
        }

    @property
    def settings(self) -> list[Link]:
        lab = {"lab": "Lab"} if self._user.is_superuser else {}
        return self._links({"account": "Account", "projects": "Projects"} | lab | {"api:openapi-view": "API"})

    @property
    def projects(self) -> list[Link]:
        page = reverse(self._here if self._here in _SCOPED else "workspace")
        return [
            Link(str(project or "All projects"), page + _query(project), project == self.project)
            for project in (None, *access.projects(self._user).filter(archived=False))
        ]

    @property
    def launch_query(self) -> str:
        """Has a form begin in the chosen project."""
        may_change = self.project and access.changeable(self._user).filter(pk=self.project.pk).exists()
        return _query(self.project if may_change else None)


def _query(project: Project | None) -> str:
    return f"?{urlencode({'project': project.name})}" if project else ""
