"""The list of projects, and a project's people, webhooks and shared links."""

from django.contrib import messages
from django.db.models import Count, Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe
from pydantic import BaseModel

from rlcore.core.errors import spec_error
from rlcore.core.fields import whole_number
from rlcore.spec.experiment import Label
from webapp.accounts.models import Role, User
from webapp.audit import audit_log
from webapp.core.errors import Conflict
from webapp.http.authentication import user_of
from webapp.notifications import webhooks
from webapp.notifications.models import AllowedWebhookPrefix
from webapp.pages.actions import address, perform, show_once
from webapp.pages.queries import parse_query
from webapp.people import invitations, members
from webapp.people.members import get_or_create_project
from webapp.projects import access
from webapp.projects.models import Project
from webapp.runs.labels import OptionalLabel
from webapp.sharing import shares


class NewProject(BaseModel):
    name: Label


class RoleChoice(BaseModel):
    name: OptionalLabel = ""
    role: Role | None = None


@require_safe
def project_list(request: HttpRequest) -> HttpResponse:
    user, kept = user_of(request), Q(experiments__runs__deleted=None)
    visible = access.projects(user).annotate(run_count=Count("experiments__runs", filter=kept))
    context = {
        "projects": [(project, access.role_in(user, project)) for project in visible],
        "may_make": access.may_make_projects(user),
    }
    return render(request, "projects.html", context)


@require_POST
def make(request: HttpRequest) -> HttpResponse:
    made: list[Project] = []

    def action() -> None:
        if Project.objects.filter(name=(name := parse_query(NewProject, request.POST).name)).exists():
            raise Conflict(f"There is already a project named {name}.")
        made.append(get_or_create_project(user_of(request), name))

    return redirect(made[0] if perform(request, {"make": action}, "make") else "projects")


@require_safe
def project_page(request: HttpRequest, project_id: str) -> HttpResponse:
    user, project = user_of(request), get_object_or_404(Project, pk=project_id)
    context = {
        "project": project,
        "roles": Role.choices,
        "memberships": project.memberships.select_related("user").order_by("-role", "user__username"),
        "is_admin": (is_admin := access.role_in(user, project) == Role.ADMIN),
    }
    if is_admin:
        others = (
            User.objects.filter(is_active=True).exclude(memberships__project=project).order_by("username")
        )
        context |= {
            "others": () if user.is_guest else others,
            "invitations": invitations.pending().filter(project=project),
            "shares": shares.of_project(project),
            "webhooks": project.webhooks.all(),
            "webhook_prefixes": AllowedWebhookPrefix.objects.all(),
        }
    return render(request, "project.html", context)


@require_POST
def act(request: HttpRequest, project_id: str, action: str) -> HttpResponse:
    user, project, typed = user_of(request), get_object_or_404(Project, pk=project_id), request.POST
    access.require(user, project, Role.ADMIN)

    def chosen(field: str) -> int:
        return whole_number(typed.get(field), field)

    def set_role() -> None:
        choice = parse_query(RoleChoice, typed)
        if not (person := User.objects.filter(username=choice.name).first()):
            raise spec_error("", f"Nobody here is named {choice.name}. Send them an invitation instead.")
        members.set_role(user, project, person, choice.role)

    def add_webhook() -> None:
        webhook = webhooks.add(project, typed.get("url", ""))
        show_once(request, "The secret that signs its messages", webhook.secret)

    def test_webhook() -> None:
        webhooks.send_test(project.webhooks.get(pk=chosen("webhook")), user)
        messages.success(request, "A test message is on its way.")

    actions = {
        "set-role": set_role,
        "open": lambda: members.open_to_everyone(project, parse_query(RoleChoice, typed).role),
        "invite": lambda: invite(request, project),
        "withdraw-invitation": lambda: project.invitations.get(pk=chosen("invitation")).delete(),
        "revoke-link": lambda: shares.revoke(shares.of_project(project), chosen("share")),
        "add-webhook": add_webhook,
        "test-webhook": test_webhook,
        "remove-webhook": lambda: project.webhooks.get(pk=chosen("webhook")).delete(),
    }
    audit_log.set_action(action)
    perform(request, actions, action)
    return redirect(project if access.role_in(user, project) else "projects")


def invite(request: HttpRequest, project: Project | None) -> None:
    choice = parse_query(RoleChoice, request.POST)
    role = (project and choice.role) or Role.MEMBER
    secret = invitations.issue(user_of(request), project, role, choice.name)
    link = address(request, reverse("invitation", args=[secret]))
    show_once(request, "The invitation, good for one person for a week", link)
