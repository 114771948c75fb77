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
from webapp.http.authentication import user_of
from webapp.notifications import webhooks
from webapp.notifications.models import AllowedWebhookPrefix
from webapp.pages.actions import address, go_on, perform, show_once
from webapp.pages.queries import parse_query
from webapp.people import invitations, members, project_changes
from webapp.people.members import get_or_create_project
from webapp.projects import access
from webapp.projects.models import Membership, Project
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
        "projects": [
            (project, access.role_in(user, project)) for project in visible.order_by("archived", "name")
        ],
        "may_make": access.may_make_projects(user),
    }
    return render(request, "projects.html", context)


@require_POST
def make(request: HttpRequest) -> HttpResponse:
    def made() -> str:
        project_changes.check_name_is_free(name := parse_query(NewProject, request.POST).name)
        audit_log.add_subject(project := get_or_create_project(user_of(request), name), project)
        return project.get_absolute_url()

    return go_on(request, made, "projects")


def _people(project: Project) -> list[tuple[Membership, Role | None]]:
    """Each with the role that they really have."""
    named = project.memberships.select_related("user").order_by("-role", "user__username")
    return [(membership, access.role_in(membership.user, project)) for membership in named]


@require_safe
def project_page(request: HttpRequest, project_id: str) -> HttpResponse:
    user, project = user_of(request), get_object_or_404(Project, pk=project_id)
    context = {
        "project": project,
        "roles": Role.choices,
        "memberships": _people(project),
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
        if not (person := User.objects.named(choice.name)):
            raise spec_error("name", f"Nobody here is named {choice.name}. Send them an invitation instead.")
        members.set_role(user, project, person, choice.role)
        if (role := access.role_in(person, project)) == choice.role or not role:
            messages.success(request, f"{person}'s role here is {role.label if role else 'none'}.")
        elif person.is_superuser:
            messages.warning(request, f"{person} is still an admin here, as an admin of the lab.")
        else:
            fix = "Lower the role of everyone, or make them a guest on the Lab page."
            messages.warning(
                request, f"{person} is still a {role.label} here, as everyone in the lab is. {fix}"
            )

    def open_to_everyone() -> str:
        members.open_to_everyone(project, role := parse_query(RoleChoice, typed).role)
        return f"Everyone in the lab has {f'the role {role.label}' if role else 'no access'} here."

    def rename_project() -> str:
        project_changes.rename(project, name := parse_query(NewProject, typed).name)
        return f"It is named {name}. Its former names still lead to it."

    def add_webhook() -> None:
        webhook = webhooks.add(project, typed.get("url", ""))
        show_once(request, "The secret that signs its messages", webhook.secret)

    def test_webhook() -> None:
        webhooks.send_test(project.webhooks.get(pk=chosen("webhook")), user)
        messages.success(request, "A test message is on its way.")

    actions = {
        "set-role": set_role,
        "open": open_to_everyone,
        "rename": rename_project,
        "archive": lambda: project_changes.set_archived(project, True),
        "reopen": lambda: project_changes.set_archived(project, False),
        "invite": lambda: invite(request, project),
        "withdraw-invitation": lambda: invitations.withdraw(project.invitations.get(pk=chosen("invitation"))),
        "revoke-link": lambda: shares.revoke(shares.of_project(project), chosen("share")),
        "add-webhook": add_webhook,
        "test-webhook": test_webhook,
        "remove-webhook": lambda: webhooks.remove(project.webhooks.get(pk=chosen("webhook"))),
    }
    audit_log.set_action(action)
    perform(request, actions, action)
    project.refresh_from_db()
    return redirect(project if access.role_in(user, project) else "projects")


def invite(request: HttpRequest, project: Project | None) -> None:
    choice = parse_query(RoleChoice, request.POST)
    role = (project and choice.role) or Role.MEMBER
    secret = invitations.issue(user_of(request), project, role, choice.name)
    link = address(request, reverse("invitation", args=[secret]))
    show_once(request, "The invitation, good for one person for a week", link)
