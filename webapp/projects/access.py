"""A user's role in each project, as the request's token narrows it."""

from django.db.models import Q, QuerySet

from webapp.accounts.models import Role, User
from webapp.core import names
from webapp.core.errors import Forbidden
from webapp.projects.models import Membership, Project

DEFAULT_PROJECT = "default"


def token_allows(user: User, role: Role) -> bool:
    """Whether the token, if any, lets its user act in this role outside any one project."""
    return user.is_active and not (user.token and (user.token.project_id or user.token.role < role))


def in_all_projects(user: User, role: Role = Role.ADMIN) -> bool:
    """Whether the user has this role everywhere, as the lab's admins do."""
    return user.is_superuser and token_allows(user, role)


def projects(user: User, role: Role = Role.VIEWER) -> QuerySet[Project]:
    """The projects in which the user has at least this role."""
    visible, token = Project.objects.order_by("name"), user.token
    if not user.is_active or (token and token.role < role):
        return visible.none()
    if token and token.project_id:
        visible = visible.filter(pk=token.project_id)
    if user.is_superuser:
        return visible
    by_name = Q(pk__in=Membership.objects.filter(user=user, role__gte=role).values("project"))
    return visible.filter(by_name if user.is_guest else by_name | Q(everyone__gte=role))


def changeable(user: User) -> QuerySet[Project]:
    return projects(user, Role.MEMBER).filter(archived=False)


def find_project(name: str) -> Project | None:
    """By its name or a former one, in any letter case."""
    if project := Project.objects.filter(name=name).first():
        return project
    rows = Project.objects.values_list("id", "name", "former_names")
    ids = {one: project_id for project_id, present, former in rows for one in (*former, present)}
    found = names.matching(name, ids, "project")
    return Project.objects.get(pk=ids[found]) if found else None


def present_name(name: str) -> str:
    return project.name if (project := find_project(name)) else name


def within(user: User, path: str = "project", role: Role = Role.VIEWER) -> Q:
    """A filter for the rows whose project, at the end of `path`, is one of the user's."""
    return Q() if in_all_projects(user, role) else Q(**{f"{path}__in": projects(user, role)})


def role_in(user: User, project: Project) -> Role | None:
    token = user.token
    if not user.is_active or (token and token.project_id not in (None, project.pk)):
        return None
    if user.is_superuser:
        role = int(Role.ADMIN)
    else:
        by_name = project.memberships.filter(user=user).values_list("role", flat=True)
        role = max([0 if user.is_guest else project.everyone or 0, *by_name])
    return Role(min(role, token.role if token else role)) if role else None


def require(user: User, project: Project, role: Role) -> None:
    if (role_in(user, project) or 0) >= role:
        if role == Role.MEMBER and project.archived:
            raise Forbidden("project", f"{project} is archived. Its admins can reopen it on its page.")
        return
    if user.token and (user.token.role < role or user.token.project_id not in (None, project.pk)):
        raise Forbidden("project", f"{_scope(user)} This needs the role {role.label} in {project}.")
    raise Forbidden(
        "project", f"This needs the role {role.label} in {project}. Its admins can give you that."
    )


def _scope(user: User) -> str:
    assert user.token
    where = f", and only in {user.token.project}" if user.token.project_id else ""
    return f"This token acts as {user.token.get_role_display()} at most{where}."


def require_scope(user: User, role: Role) -> None:
    if user.token and user.token.role < role:
        raise Forbidden("", _scope(user))


def require_lab_admin(user: User, role: Role = Role.ADMIN) -> None:
    """Refuses all but the lab's admins. `role` is the least that a token must act in."""
    if not in_all_projects(user, role):
        raise Forbidden("", _scope(user) if user.is_superuser else "Only the lab's admins can do this.")


def may_drain(user: User) -> bool:
    return (user.is_superuser or user.may_drain) and token_allows(user, Role.MEMBER)


def may_make_projects(user: User) -> bool:
    return not user.is_guest and token_allows(user, Role.MEMBER)


def check_may_add_to(user: User, name: str) -> None:
    """Refuses a user who may neither add to the named project nor create it."""
    if project := find_project(name):
        require(user, project, Role.MEMBER)
    elif not may_make_projects(user):
        cause = _scope(user) if not user.is_guest else "A guest cannot make one."
        raise Forbidden("project", f"No project is named {name}. {cause}")


def default_project(user: User) -> str:
    """The name of the project that forms begin with."""
    open_to_them = list(changeable(user).values_list("name", flat=True))
    unmade = may_make_projects(user) and not Project.objects.filter(name=DEFAULT_PROJECT).exists()
    return (
        DEFAULT_PROJECT if unmade or DEFAULT_PROJECT in open_to_them or not open_to_them else open_to_them[0]
    )
