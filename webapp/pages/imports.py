"""The import page. Its script sends the chosen folder to the API, first for a dry run."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from rlcore.logs import files
from webapp.http.authentication import user_of
from webapp.projects import access


@require_safe
def import_page(request: HttpRequest) -> HttpResponse:
    context = {
        "pattern": "|".join(files.PATTERNS.values()),
        "project": access.default_project(user_of(request)),
    }
    return render(request, "import.html", context)
