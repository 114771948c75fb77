"""The record of who did what. Every request that may change something gets a line, so none is forgotten."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from webapp.accounts.models import User
from webapp.audit.models import Entry
from webapp.projects.models import Project

OPERATOR = "a command on the server"
SUBJECTS_NAMED = 5


@dataclass
class DraftEntry:
    action: str = ""
    refused: bool = False
    subjects: dict[Project | None, dict[str, None]] = field(default_factory=lambda: defaultdict(dict))


_current = ContextVar[DraftEntry | None]("entry", default=None)


@contextmanager
def collecting() -> Iterator[DraftEntry]:
    """Gives the entry that the functions below fill in, for as long as one request lasts."""
    before = _current.set(entry := DraftEntry())
    try:
        yield entry
    finally:
        _current.reset(before)


def called(action: str) -> None:
    if entry := _current.get():
        entry.action = action.replace("_", " ").replace("-", " ")[:200]


def about(project: Project | None, subject: object) -> None:
    """Says what the present request touches. Outside a request it does nothing."""
    if entry := _current.get():
        has_id = isinstance(getattr(subject, "pk", None), str) and not isinstance(subject, Project)
        entry.subjects[project][f"{subject} ({getattr(subject, 'pk', '')})" if has_id else str(subject)] = (
            None
        )


def refused() -> None:
    """For a page, whose status does not show it."""
    if entry := _current.get():
        entry.refused = True


def write(who: object, action: str, subject: object = "", refused: bool = False) -> None:
    """For what is not a signed-in user's request."""
    Entry.objects.create(who=str(who), action=action, subject=str(subject), refused=refused)


def save(user: User, entry: DraftEntry) -> None:
    who = f"{user} (token: {user.token})" if user.token else str(user)
    # A refusal may have undone the making of a project.
    kept = set(Project.objects.filter(pk__in=[own.pk for own in entry.subjects if own]))
    Entry.objects.bulk_create(
        Entry(
            who=who,
            action=entry.action,
            subject=_listed(list(subjects)),
            project=project if project in kept else None,
            refused=entry.refused,
        )
        for project, subjects in (entry.subjects or {None: {}}).items()
    )


def _listed(subjects: list[str]) -> str:
    more = len(subjects) - SUBJECTS_NAMED
    return "; ".join(subjects[:SUBJECTS_NAMED]) + (f" and {more:,} more" if more > 0 else "")
