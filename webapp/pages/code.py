"""A page for stored code: its files, and where in git it came from."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_safe

from webapp.code.models import Code
from webapp.http.authentication import user_of
from webapp.projects import access

ROWS_SHOWN = 1000


@require_safe
def code_page(request: HttpRequest, sha256: str) -> HttpResponse:
    code = get_object_or_404(Code, pk=sha256)
    experiments = (
        code.experiments.visible().filter(access.within(user_of(request))).order_by("-created")[:ROWS_SHOWN]
    )
    return render(
        request, "code.html", {"code": code, "files": code.files[:ROWS_SHOWN], "experiments": experiments}
    )
