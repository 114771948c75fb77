"""The home page: a list of experiments, beside panels of those that are switched on."""

import json
from collections.abc import Sequence
from itertools import islice
from typing import Any
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponseBase, JsonResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.template.loader import render_to_string
from django.urls import reverse
from django.views.decorators.http import require_safe

from rlcore.core.errors import SpecError
from webapp.accounts import idempotency
from webapp.analysis import custom_groups, groups, methods, tables
from webapp.analysis.groups import Group
from webapp.analysis.statistics import StatisticsRequest, statistics
from webapp.benchmarks.models import Benchmark
from webapp.http.authentication import user_of
from webapp.http.problems import problem
from webapp.pages import charts, navigation
from webapp.pages.compare import metric_names
from webapp.pages.queries import parse_query
from webapp.projects import access
from webapp.projects.models import Project
from webapp.runs import configs, trash
from webapp.runs.models import Run
from webapp.runs.selection import MAX_COMPARED, Selection
from webapp.workspace import contents, panels, saved_views
from webapp.workspace.contents import Contents, Row
from webapp.workspace.models import SavedView
from webapp.workspace.state import DEFAULTS, LISTED, MAX_LISTED, METRICS_IN_A_CHART, Panel, WorkspaceState

COLOUR_NAMES = ("blue", "orange", "green", "pink", "sky blue", "red", "olive", "grey")
# Release 0.2.0 had the table of runs at this address.
_OF_THE_TABLE = ("q", "order", "state", "group", "page")
_VIEWS_SHOWN = 100


@require_safe
def workspace_page(request: HttpRequest) -> HttpResponseBase:
    if any(name in request.GET for name in _OF_THE_TABLE):
        return redirect(f"{reverse('runs')}?{request.GET.urlencode()}")
    user, project = user_of(request), navigation.chosen_project(request)
    views = SavedView.objects.filter(navigation.in_chosen_project(request)).select_related("project")
    context: dict[str, Any] = {
        "project": project,
        "any_runs": Run.objects.filter(access.within(user, "experiment__project")).exists(),
        "in_trash": trash.contents(user).count,
        "views": views[:_VIEWS_SHOWN],
        "colours": list(enumerate(COLOUR_NAMES)),
        "most_compared": MAX_COMPARED,
        "most_metrics": METRICS_IN_A_CHART,
        "layout": {"defaults": DEFAULTS, "panels": []},
    }
    context |= {"projects": [project] if project else access.changeable(user)}
    context["may_save"] = access.changeable(user).filter(**{"pk": project.pk} if project else {}).exists()
    if view_id := request.GET.get("view", "").replace("\0", ""):
        context["view"] = view = get_object_or_404(views, pk=view_id)
        context["is_changed"] = saved_views.stored_query(request.GET) != view.query
    try:
        _fill(context, request, project)
    except SpecError as error:
        context["problems"] = error.problems
    return render(request, "workspace.html", context)


def _fill(context: dict[str, Any], request: HttpRequest, project: Project | None) -> None:
    """In stages, so that a mistyped group leaves the list in place."""
    state = parse_query(WorkspaceState, request.GET)
    shown = contents.contents(user_of(request), state, project)
    flats = custom_groups.configs_of(shown.runs).values()
    context |= {
        "shown": shown,
        "sections": [(None, shown.rows)],
        "benchmark": state.benchmark
        and Benchmark.objects.filter(access.within(user_of(request)), pk=state.benchmark).first(),
        "more": min(state.listed + LISTED, MAX_LISTED) if shown.has_more and state.listed < MAX_LISTED else 0,
        "undrawn": sum(row.is_on and not row.is_drawn for row in shown.rows),
        "metrics": metric_names(shown.runs),
        "keys": [
            configs.short(key)
            for key in configs.differing({id(flat): flat for flat in flats}.values(), count_absence=True)
        ],
        "group_keys": custom_groups.KEYS,
    }
    grouped = contents.grouped(shown, state)
    present = dict.fromkeys(label for group in grouped for label in group.default_labels)
    kept = {
        label: edit.model_dump(exclude_none=True) for label, edit in state.edits().items() if label in present
    }
    selected = shown.selection.model_dump(exclude_defaults=True)
    chosen = selected | {"by": state.by} | ({"groups": json.dumps(kept)} if kept else {})
    shown_panels = state.chosen_panels()
    if shown_panels is None:
        shown_panels = panels.defaults(context["metrics"])
    context |= {
        "sections": _sections(shown, grouped) if state.by != "experiment" else context["sections"],
        "edits": [{"label": label} | kept.get(label, {}) for label in present],
        "caveats": groups.caveats(shown.runs, (run for group in grouped for run in group.runs)),
        "chosen": urlencode(chosen) if shown.runs else "",
    }
    described = [_described(panel, shown.runs, grouped, chosen) for panel in shown_panels]
    context["panels"] = described
    context["layout"] |= {
        "url": f"{reverse('curves')}?{urlencode(selected)}",
        "version": charts.version(shown.runs),
        "panels": [{key: one.get(key) for key in ("id", "panel", "charts", "url")} for one in described],
    }


def _sections(shown: Contents, grouped: list[Group]) -> list[tuple[Group | str, list[Row]]]:
    """An experiment whose runs are in several groups stands under the first."""
    sections: list[tuple[Group | str, list[Row]]] = [
        (group, [row for row in shown.rows if row.groups and row.groups[0] is group]) for group in grouped
    ]
    rest = [row for row in shown.rows if not row.groups]
    return sections + [("Not drawn", rest)] * bool(rest)


def _described(
    panel: Panel, runs: Sequence[Run], grouped: list[Group], chosen: dict[str, str]
) -> dict[str, Any]:
    described: dict[str, Any] = {
        "id": f"panel-{idempotency.digest([panel.kind, panel.metrics, panel.against])[:8]}",
        "title": panels.title(panel),
        "panel": panel.model_dump(exclude_defaults=True),
        "is_wide": panel.wide,
    }
    scored = chosen | ({"metric": panel.metrics[0]} if panel.metrics else {})
    if panel.kind == "curves":
        described["charts"] = panels.charts(runs, panel)
        described["is_wide"] |= len(described["charts"]) > 1
        described["figure"] = f"{reverse('figure')}?{urlencode(scored)}" if len(panel.metrics) == 1 else ""
    elif panel.kind == "videos":
        described["videos"] = list(islice(panels.videos(grouped), panels.MAX_VIDEOS))
    else:
        described["url"] = f"{reverse('panel')}?{urlencode(scored | {'against': panel.against or ''})}"
        described["is_wide"] |= panel.kind == "scatter" and len(set(map(methods.environment, runs))) > 1
        described["statistics"] = f"{reverse('statistics')}?{urlencode(scored)}"
    return described


@require_safe
def panel_json(request: HttpRequest) -> HttpResponseBase:
    """A table or scatter plots. The page fetches them apart, as scoring reads every run's series."""
    try:
        runs = parse_query(Selection, request.GET).compared(user_of(request))
        options = parse_query(StatisticsRequest, request.GET)
        if against := request.GET.get("against"):
            return JsonResponse(panels.scatter(runs, against, options))
        result = statistics(runs, options)
    except SpecError as error:
        return problem(422, error.problems[0].message)
    html = render_to_string("compare/scores.html", {"result": result})
    note = f"{tables.score_of_a_run(result)}: the IQM over seeds."
    return JsonResponse({"html": html, "note": note, "notes": result.notes})
