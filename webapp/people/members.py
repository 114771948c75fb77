"""Changes who is in a project or the lab: a new project's first admin, roles, and users' permissions."""

from django.db import transaction

from webapp.accounts.models import Role, User
from webapp.audit import audit_log
from webapp.code import permissions
from webapp.core.errors import Conflict
from webapp.people.lapses import ending_lapsed_access
from webapp.projects import access
from webapp.projects.models import Membership, Project

LAB_ROLES = ("guest", "member", "admin", "deactivated")


@ending_lapsed_access()
def set_role(by: User, project: Project, user: User, role: Role | None) -> None:
    Project.objects.select_for_update().get(pk=project.pk)
    if role:
        Membership.objects.update_or_create(project=project, user=user, defaults={"role": role})
    else:
        project.memberships.filter(user=user).delete()
    if not (by.is_superuser or project.memberships.filter(role=Role.ADMIN, user__is_active=True).exists()):
        raise Conflict("The project would have no admin. Make someone else one first.")
    audit_log.add_subject(project, f"{user} as {role.label if role else 'nothing'}")


@ending_lapsed_access()
def open_to_everyone(project: Project, role: Role | None) -> None:
    if role == Role.ADMIN:
        raise Conflict("Admins are made one by one.")
    Project.objects.filter(pk=project.pk).update(everyone=role)
    audit_log.add_subject(project, f"everyone in the lab as {role.label if role else 'nothing'}")


def lab_role(user: User) -> str:
    if not user.is_active:
        return "deactivated"
    return "admin" if user.is_superuser else "guest" if user.is_guest else "member"


@ending_lapsed_access()
def set_lab_role(user: User, new: str, may_run_code: bool, may_drain: bool) -> None:
    """Sets a user's role in the lab.

    A deactivated user keeps their runs, and loses their sessions, tokens and links for good.
    """
    # Locked, or two admins could each step down while counting on the other.
    admins = list(User.objects.filter(is_superuser=True, is_active=True).order_by("pk").select_for_update())
    if new != "admin" and admins == [user]:
        raise Conflict("The lab would have no admin. Make someone else one first.")
    user.is_active, user.is_superuser, user.is_guest = new != "deactivated", new == "admin", new == "guest"
    user.may_drain = may_drain
    user.save(update_fields=["is_active", "is_superuser", "is_guest", "may_drain"])
    permissions.grant(user, may_run_code)
    audit_log.add_subject(
        None, f"{user} as {new}" + ", who may run code" * may_run_code + ", who may drain" * may_drain
    )


@transaction.atomic
def get_or_create_project(user: User, name: str) -> Project:
    """Gives the project to add to. A new one is its creator's alone, but `default` is the whole lab's."""
    access.check_may_add_to(user, name)
    name = access.present_name(name)
    shared = name.casefold() == access.DEFAULT_PROJECT and not Project.objects.filter(name=name).exists()
    project, new = Project.objects.get_or_create(
        name=access.DEFAULT_PROJECT if shared else name,
        defaults={"everyone": Role.MEMBER if shared else None},
    )
    if new and not shared:
        Membership.objects.create(project=project, user=user, role=Role.ADMIN)
        audit_log.add_subject(project, "a new project")
    elif not new:
        # Someone else may have made it since the check.
        access.require(user, project, Role.MEMBER)
    return project
