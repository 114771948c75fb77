"""A comparison on one page that asks nothing more of the server: as a file, or behind a shared link."""

import base64
import json
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from django.contrib.auth.decorators import login_not_required
from django.contrib.staticfiles import finders
from django.http import HttpRequest, HttpResponseBase, QueryDict
from django.shortcuts import render
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe
from pydantic import BaseModel, Field

from rlcore.spec.experiment import Label
from webapp.analysis import curves, methods
from webapp.analysis.statistics import StatisticsRequest
from webapp.api.bodies import small_attachment
from webapp.http.authentication import user_of
from webapp.http.error_pages import failure
from webapp.pages.actions import address, back, perform, show_once
from webapp.pages.charts import chart_layout
from webapp.pages.compare import spec_diff, statistics_context, view_of
from webapp.pages.queries import parse_query, shows_spec_errors
from webapp.runs.models import Run
from webapp.runs.selection import Selection
from webapp.sharing import shares
from webapp.sharing.models import Share

CHARTS_IN_A_REPORT = 24
_MODULES = ("report", "panel", "plotting", "curve_figure", "score_figures")
_VIEW = (*curves.View.model_fields, *StatisticsRequest.model_fields, "log", "find")
# A link without this was made when links kept the experiments' notes private.
_NOTES = "experiment_notes"


class ShareRequest(BaseModel):
    title: Label
    days: int | None = Field(None, ge=1, le=3660)


def _content(runs: list[Run], query: QueryDict) -> dict[str, Any]:
    view, wanted = view_of(query, runs), query.get("find", "").lower()
    drawn = [chart for chart in chart_layout(runs, Selection())["charts"] if chart["points"]]
    # Runs that have no return under a name that we know show all their metrics.
    shown = [
        chart for chart in drawn if "section" not in chart or (wanted and wanted in chart["name"].lower())
    ] or drawn
    charts = [
        chart | {"curves": curves.chart(runs, chart["name"], view, chart["env"])}
        for chart in shown[:CHARTS_IN_A_REPORT]
    ]
    grouped = methods.grouped(runs, view.group)
    return statistics_context(runs, parse_query(StatisticsRequest, query)) | {
        "runs": runs,
        "charts": {"charts": charts, "log": "log" in query},
        "view": view,
        "groups": grouped,
        "diff": spec_diff(grouped),
        "now": timezone.now(),
        "more_charts": len(shown) - len(charts),
        "noted": list(dict.fromkeys(run.experiment for run in runs if run.experiment.notes)),
    }


@require_safe
@shows_spec_errors
def report(request: HttpRequest) -> HttpResponseBase:
    """The report as one file with its scripts, styles and data, which opens anywhere with no server."""
    context = _content(parse_query(Selection, request.GET).compared(user_of(request)), request.GET) | {
        "styles": _static("rldeck/rldeck.css"),
        "plotly": _inlined(_static("plotly/plotly.min.js")),
        "modules": json.dumps({"imports": {f"rldeck/{name}.js": _module(name) for name in _MODULES}}),
    }
    content = render_to_string("report.html", context).encode()
    return small_attachment(content, "text/html; charset=utf-8", "report.html")


@require_POST
def share(request: HttpRequest) -> HttpResponseBase:
    """Makes a link to the comparison that the query string describes."""

    def issue() -> None:
        user, sharing = user_of(request), parse_query(ShareRequest, request.POST)
        runs = parse_query(Selection, request.GET).compared(user)
        # Now, so that the link does not show its readers an error.
        view_of(request.GET, runs), parse_query(StatisticsRequest, request.GET)
        view = urlencode({name: value for name, value in request.GET.items() if name in _VIEW} | {_NOTES: 1})
        secret = shares.issue(user, runs, sharing.title, view, sharing.days)
        link = address(request, reverse("shared", args=[secret]))
        show_once(request, "The link, which you can revoke on your account page", link)

    perform(request, {"share": issue}, "share")
    return back(request, "account")


@login_not_required
@require_safe
@never_cache
@shows_spec_errors
def shared(request: HttpRequest, secret: str) -> HttpResponseBase:
    try:
        link, runs = shares.opened(secret)
    except Share.DoesNotExist:
        return failure(request, 404, "Nothing is shared here", "The link has expired or been revoked.")
    view = QueryDict(link.view)
    context = _content(runs, view) | {"share": link}
    if _NOTES not in view:
        del context["noted"]
    reply = render(request, "report.html", context)
    reply["X-Robots-Tag"] = "noindex"
    return reply


def _static(path: str) -> str:
    return Path(str(finders.find(path))).read_text("utf-8")


def _module(name: str) -> str:
    # A module in a data: URL has no folder for "./" to mean.
    return _inlined(_static(f"rldeck/{name}.js").replace('from "./', 'from "rldeck/'))


def _inlined(source: str) -> str:
    return f"data:text/javascript;base64,{base64.b64encode(source.encode()).decode()}"
