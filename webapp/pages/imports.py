"""The import page. Its script sends each folder to the API."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from webapp import lognames


@require_safe
def import_page(request: HttpRequest) -> HttpResponse:
    context = {"pattern": "|".join(lognames.PATTERNS.values()), "description": lognames.DESCRIPTION}
    return render(request, "import.html", context)
