"""Collects and writes the audit log's entries."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from webapp.accounts.models import User
from webapp.audit.models import AuditEntry
from webapp.projects.models import Project

OPERATOR = "a command on the server"
SEPARATOR = "; "


@dataclass
class DraftEntry:
    """What the present request will be logged as."""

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


def set_action(action: str) -> None:
    if entry := _current.get():
        entry.action = action.replace("_", " ").replace("-", " ")[:200]


def add_subject(project: Project | None, subject: object) -> None:
    """Adds a subject to the present request's entry. Outside a request it does nothing."""
    if entry := _current.get():
        has_id = isinstance(getattr(subject, "pk", None), str) and not isinstance(subject, Project)
        entry.subjects[project][f"{subject} ({getattr(subject, 'pk', '')})" if has_id else str(subject)] = (
            None
        )


def mark_refused() -> None:
    """Marks the present request as refused, for a page whose status does not show it."""
    if entry := _current.get():
        entry.refused = True


def write(who: object, action: str, subject: object = "", refused: bool = False) -> None:
    """Writes an entry for what is not a signed-in user's request."""
    AuditEntry.objects.create(who=str(who), action=action, subject=str(subject), refused=refused)


def save(user: User, entry: DraftEntry) -> None:
    who = f"{user} (token: {user.token})" if user.token else str(user)
    # A refusal may have undone the making of a project.
    kept = set(Project.objects.filter(pk__in=[project.pk for project in entry.subjects if project]))
    AuditEntry.objects.bulk_create(
        AuditEntry(
            who=who,
            action=entry.action,
            subject=SEPARATOR.join(subjects),
            project=project if project in kept else None,
            refused=entry.refused,
        )
        for project, subjects in (entry.subjects or {None: {}}).items()
    )
