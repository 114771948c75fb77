"""The import page. Its script sends each folder to the API."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from webapp.core import log_files


@require_safe
def import_page(request: HttpRequest) -> HttpResponse:
    context = {"pattern": "|".join(log_files.PATTERNS.values()), "description": log_files.DESCRIPTION}
    return render(request, "import.html", context)
