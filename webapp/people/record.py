"""The record of who did what. Every request that may change something gets a line, so none is forgotten."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field

from django.http import HttpRequest, HttpResponseBase

from webapp.accounts.models import User
from webapp.core.retry import DATABASE_DOWN
from webapp.people.models import Entry
from webapp.runs.models import Project

SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
OPERATOR = "a command on the server"
SUBJECTS_NAMED = 5
# These change nothing, or come every second and are kept with their sender's name anyway.
_UNRECORDED = (
    "append metric",
    "check experiment",
    "check sweep",
    "launch preview",
    "upload episodes",
)
# These write their own lines, as they begin or end with nobody signed in.
_SELF_RECORDED = ("sign in", "sign out", "invitation", "openid connect login")


@dataclass
class _Deed:
    action: str = ""
    refused: bool = False
    subjects: dict[Project | None, dict[str, None]] = field(default_factory=lambda: defaultdict(dict))


_present = ContextVar[_Deed | None]("deed", default=None)


def called(action: str) -> None:
    if deed := _present.get():
        deed.action = action.replace("_", " ").replace("-", " ")[:200]


def about(project: Project | None, subject: object) -> None:
    """Says what the present request touches. Outside a request it does nothing."""
    if deed := _present.get():
        has_id = isinstance(getattr(subject, "pk", None), str) and not isinstance(subject, Project)
        deed.subjects[project][f"{subject} ({getattr(subject, 'pk', '')})" if has_id else str(subject)] = None


def refused() -> None:
    """For a page, whose status does not show it."""
    if deed := _present.get():
        deed.refused = True


def write(who: object, action: str, subject: object = "", refused: bool = False) -> None:
    """For what is not a signed-in user's request."""
    Entry.objects.create(who=str(who), action=action, subject=str(subject), refused=refused)


class Recording:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponseBase]) -> None:
        self._get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        if request.method in SAFE_METHODS:
            return self._get_response(request)
        before = _present.set(deed := _Deed())
        try:
            response = self._get_response(request)
        finally:
            _present.reset(before)
        deed.refused |= response.status_code in (403, 404, 409)
        # A mistyped form or a fault changed nothing, and says nothing of anyone.
        if (
            deed.action
            and deed.action not in (*_UNRECORDED, *_SELF_RECORDED)
            and (deed.refused or response.status_code < 400)
        ):
            # What was done stands, so its reply must go out.
            with suppress(*DATABASE_DOWN):
                if isinstance(request.user, User):
                    _store(request.user, deed)
        return response


def _store(user: User, deed: _Deed) -> None:
    who = f"{user} (token: {user.token})" if user.token else str(user)
    # A refusal may have undone the making of a project.
    kept = set(Project.objects.filter(pk__in=[own.pk for own in deed.subjects if own]))
    Entry.objects.bulk_create(
        Entry(
            who=who,
            action=deed.action,
            subject=_listed(list(subjects)),
            project=project if project in kept else None,
            refused=deed.refused,
        )
        for project, subjects in (deed.subjects or {None: {}}).items()
    )


def _listed(subjects: list[str]) -> str:
    more = len(subjects) - SUBJECTS_NAMED
    return "; ".join(subjects[:SUBJECTS_NAMED]) + (f" and {more:,} more" if more > 0 else "")
