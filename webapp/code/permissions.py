"""Who may run code. On a worker it can do all that the worker's user can."""

from collections.abc import Mapping
from typing import Any

from django.contrib.auth.models import Permission

from rlcore.spec import own_code
from webapp.accounts.models import Role, User
from webapp.code.models import Code
from webapp.core.errors import Forbidden
from webapp.projects import access


def may_run_code(user: User) -> bool:
    return user.has_perm("code.run_code")


def may_read(user: User, code: Code) -> bool:
    """Whether the user may see this code. Those who may run code can read all of it on a worker anyway."""
    used = (rows.filter(access.within(user)).exists() for rows in (code.experiments, code.sweeps))
    return (may_run_code(user) and access.token_allows(user, Role.VIEWER)) or any(used)


def require(user: User, field: str, what: str) -> None:
    if not may_run_code(user):
        raise Forbidden(
            field,
            f"{what} needs the permission to run code. An admin gives it: rldeck manage allow {user}",
        )


def check(user: User, spec: Mapping[str, Any]) -> None:
    """Refuses a spec, typed or stored, that needs the permission which the user lacks."""
    if field := own_code.field_with_code(spec):
        require(user, field, "Your own code")
    elif own_code.names_files(spec):
        require(user, "env_args", "Naming a file")


def grant(user: User, allowed: bool) -> None:
    permission = Permission.objects.get(content_type__app_label="code", codename="run_code")
    (user.user_permissions.add if allowed else user.user_permissions.remove)(permission)
