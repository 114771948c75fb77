"""What every template may ask about its reader, so that it offers only what they may do."""

from functools import cache
from typing import Any

from django.http import HttpRequest

from webapp.http.authentication import user_of
from webapp.pages import bulk_actions, navigation
from webapp.projects import access


def permissions(request: HttpRequest) -> dict[str, Any]:
    if not request.user.is_authenticated:
        return {}

    @cache
    def changeable() -> set[str]:
        return set(access.changeable(user_of(request)).values_list("id", flat=True))

    def may_add() -> bool:
        return access.may_make_projects(user_of(request)) or bool(changeable())

    return {
        "changeable": changeable,
        "may_add": may_add,
        "bar": cache(lambda: navigation.Bar(request, may_add())),
        "bulk_actions": lambda: bulk_actions.progress(user_of(request)),
    }
