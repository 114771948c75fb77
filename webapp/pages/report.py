"""A comparison on one page that asks nothing more of the server: as a file, or behind a shared link."""

import base64
import json
from collections.abc import Iterator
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
from webapp.analysis import curves, custom_groups
from webapp.analysis.scores import ScoreOptions
from webapp.analysis.statistics import StatisticsRequest
from webapp.api.bodies import small_attachment
from webapp.http.authentication import user_of
from webapp.http.error_pages import failure
from webapp.pages.actions import address, back, perform, show_once
from webapp.pages.charts import chart_layout
from webapp.pages.compare import metric_names, spec_diff, statistics_context, view_of
from webapp.pages.queries import parse_query, shows_spec_errors
from webapp.runs.models import Run
from webapp.runs.selection import Selection
from webapp.sharing import shares
from webapp.sharing.models import Share
from webapp.workspace import panels
from webapp.workspace.models import SavedView
from webapp.workspace.saved_views import HEIGHTS, state_of
from webapp.workspace.state import DEFAULTS, Panel, WorkspaceState

CHARTS_IN_A_REPORT = 24
_MODULES = ("report", "panel", "plotting", "curve_figure", "score_figures", "scatter_figure", "zoom")
_VIEW = (*curves.View.model_fields, *StatisticsRequest.model_fields, "log", "find")
# A link without this was made when links kept the experiments' notes private.
_NOTES = "experiment_notes"


class ShareRequest(BaseModel):
    title: Label
    days: int | None = Field(None, ge=1, le=3660)


def _compared_charts(runs: list[Run], query: QueryDict) -> list[dict[str, Any]]:
    drawn = [chart for chart in chart_layout(runs, Selection())["charts"] if chart["points"]]
    wanted = query.get("find", "").lower()
    # Runs that have no return under a name that we know show all their metrics.
    return [
        chart for chart in drawn if "section" not in chart or (wanted and wanted in chart["name"].lower())
    ] or drawn


def _panel_charts(runs: list[Run], state: WorkspaceState) -> Iterator[dict[str, Any]]:
    for panel in _panels(runs, state):
        if panel.kind == "curves":
            yield from panels.charts(runs, panel)
        elif panel.against and runs:
            options = ScoreOptions(by=state.by, groups=state.groups, metric="".join(panel.metrics))
            for plot in panels.scatter(runs, panel.against, options)["plots"]:
                yield {
                    "name": panel.against,
                    "title": f"{panels.title(panel)} on {plot['env']}",
                    "scatter": plot,
                }


def _panels(runs: list[Run], state: WorkspaceState) -> list[Panel]:
    return panels.defaults(metric_names(runs)) if (chosen := state.chosen_panels()) is None else chosen


def _view_content(runs: list[Run], saved: SavedView) -> dict[str, Any]:
    state, query = state_of(saved), QueryDict(f"{urlencode(DEFAULTS)}&{saved.query}", mutable=True)
    tabled = [panel.metrics for panel in _panels(runs, state) if panel.kind == "table"]
    query["metric"] = "".join(next(iter(tabled), ()))
    return _content(runs, query, list(_panel_charts(runs, state))) | {"saved_view": saved}


def _content(runs: list[Run], query: QueryDict, shown: list[dict[str, Any]] | None = None) -> dict[str, Any]:
    view, shown = view_of(query, runs), _compared_charts(runs, query) if shown is None else shown
    charts = [
        chart
        if "scatter" in chart
        else chart
        | {"curves": curves.overlaid(runs, chart.get("metrics", [chart["name"]]), view, chart["env"])}
        for chart in shown[:CHARTS_IN_A_REPORT]
    ]
    grouped = custom_groups.for_chart(runs, view.group, view)
    return statistics_context(runs, parse_query(StatisticsRequest, query)) | {
        "runs": runs,
        "charts": {"charts": charts, "query": urlencode(_kept(query))},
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
        view = urlencode(_kept(request.GET) | {_NOTES: "1"})
        show_link(request, shares.issue(user, runs, sharing.title, view, sharing.days))

    perform(request, {"share": issue}, "share")
    return back(request, "account")


def _kept(query: QueryDict) -> dict[str, str]:
    return {name: str(value) for name, value in query.items() if name in _VIEW or name.startswith(HEIGHTS)}


def show_link(request: HttpRequest, secret: str) -> None:
    link = address(request, reverse("shared", args=[secret]))
    show_once(request, "The link, which you can revoke on your account page", link)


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
    context = (_view_content(runs, link.saved_view) if link.saved_view else _content(runs, view)) | {
        "share": link
    }
    if not (link.saved_view or _NOTES in view):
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
