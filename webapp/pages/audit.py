"""The audit log's page: a project's entries for its admins, and all of them for the lab's."""

from django.core.paginator import Paginator
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from webapp.accounts.models import Role
from webapp.audit.audit_log import SEPARATOR
from webapp.audit.models import AuditEntry
from webapp.http.authentication import user_of
from webapp.projects import access

ENTRIES_PER_PAGE = 100
WORDS_SEARCHED = 10
SUBJECTS_SHOWN = 5


@require_safe
def audit_log_page(request: HttpRequest) -> HttpResponse:
    user, words = user_of(request), request.GET.get("q", "").split()[:WORDS_SEARCHED]
    entries = AuditEntry.objects.filter(access.within(user, role=Role.ADMIN)).select_related("project")
    if project := request.GET.get("project"):
        entries = entries.filter(project=project)
    for word in words:
        entries = entries.filter(
            Q(who__icontains=word) | Q(action__icontains=word) | Q(subject__icontains=word)
        )
    page = Paginator(entries, ENTRIES_PER_PAGE).get_page(request.GET.get("page"))
    context = {
        "page": page,
        "rows": [(entry, *_subjects(entry, words)) for entry in page],
        "projects": access.projects(user, Role.ADMIN),
    }
    return render(request, "audit_log.html", context)


def _subjects(entry: AuditEntry, words: list[str]) -> tuple[str, int]:
    """The first few, with those that were searched for in front, and how many more it has."""
    subjects = entry.subject.split(SEPARATOR)
    subjects.sort(key=lambda subject: -sum(word.lower() in subject.lower() for word in words))
    return SEPARATOR.join(subjects[:SUBJECTS_SHOWN]), max(len(subjects) - SUBJECTS_SHOWN, 0)
