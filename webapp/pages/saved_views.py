"""Saving a workspace as a view, opening one, and sharing it."""

from collections.abc import Callable
from urllib.parse import urlencode

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from rlcore.core.errors import spec_error
from webapp.accounts.models import Role
from webapp.http.authentication import user_of
from webapp.pages.actions import back, counted, go_on, perform
from webapp.pages.queries import parse_query, read_form
from webapp.pages.report import ShareRequest, show_link
from webapp.projects import access
from webapp.sharing import shares
from webapp.workspace import contents, saved_views
from webapp.workspace.models import SavedView
from webapp.workspace.saved_views import ViewLabels
from webapp.workspace.state import WorkspaceState


@require_safe
def view_page(request: HttpRequest, view_id: str) -> HttpResponse:
    """A lasting address, which leads to whatever was saved last."""
    return redirect(_address(get_object_or_404(SavedView, pk=view_id)))


def _address(view: SavedView) -> str:
    named = urlencode({"project": view.project.name, "view": view.id})
    return f"{reverse('workspace')}?{named}&{view.query}".rstrip("&")


@require_POST
def make(request: HttpRequest) -> HttpResponse:
    """Saves the workspace that the query string describes."""

    def made() -> str:
        user, labels = user_of(request), read_form(ViewLabels, request.POST)
        if not (
            project := access.projects(user)
            .filter(name=request.POST.get("project", "").replace("\0", ""))
            .first()
        ):
            raise spec_error("project", "Choose one of your projects.")
        access.require(user, project, Role.MEMBER)
        view = SavedView(project=project, owner=user)
        rows = [] if request.GET.get("project") else contents.contents(user, _state(request.GET), None).rows
        _save(view, labels, request)
        if others := sum(row.is_on and row.experiment.project_id != project.id for row in rows):
            messages.warning(
                request, f"A view shows one project, so it lacks {counted(others, 'experiment')} of others."
            )
        return _address(view)

    return go_on(request, made, "workspace")


def _state(query: QueryDict) -> WorkspaceState:
    state = parse_query(WorkspaceState, query)
    state.edits(), state.chosen_panels()
    return state


def _save(view: SavedView, labels: ViewLabels, request: HttpRequest) -> None:
    # Now, so that the view does not open on an error.
    contents.grouped(contents.contents(user_of(request), state := _state(request.GET), view.project), state)
    saved_views.save(view, labels, request.GET)


@require_POST
def act(request: HttpRequest, view_id: str, action: str) -> HttpResponse:
    view = get_object_or_404(SavedView, pk=view_id)

    def share() -> None:
        sharing = parse_query(ShareRequest, request.POST)
        show_link(request, shares.issue_live(user_of(request), view, sharing.title, sharing.days))

    actions: dict[str, Callable[[], object]] = {
        "save": lambda: _save(view, read_form(ViewLabels, request.POST), request),
        "share": lambda: share(),
        "delete": lambda: view.delete(),
    }
    if not perform(request, actions, action):
        return back(request, _address(view))
    in_project = f"{reverse('workspace')}?{urlencode({'project': view.project.name})}"
    return redirect(in_project if action == "delete" else _address(view))
