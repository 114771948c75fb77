"""Any runs side by side: their curves and their statistics."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponseBase, QueryDict
from django.shortcuts import redirect, render
from django.views.decorators.http import require_safe
from pydantic import TypeAdapter, ValidationError

from rlcore.core.errors import SpecError
from rlcore.logs.returns import THEIR_NAMES
from webapp.analysis import curves, custom_groups, groups, methods, reference_scores, tables
from webapp.analysis.statistics import PUBLISHED, StatisticsRequest, statistics
from webapp.http.authentication import user_of
from webapp.pages import table
from webapp.pages.charts import chart_layout, grouping, totals
from webapp.pages.fields import plain_number
from webapp.pages.queries import parse_query, shows_spec_errors
from webapp.projects import access
from webapp.runs import configs, returns
from webapp.runs.models import Run
from webapp.runs.selection import Selection

GROUPS_IN_A_DIFF = 12
_IN_THE_FORM = StatisticsRequest.model_fields.keys() - custom_groups.CustomGroups.model_fields
_TYPED_BOUNDS = TypeAdapter(dict[str, tuple[str | float, str | float]])


def chosen(request: HttpRequest) -> dict[str, Any]:
    selection = parse_query(Selection, request.GET)
    runs = selection.compared(user_of(request))
    return {
        "selection": selection,
        "chosen": urlencode(selection.model_dump(exclude_defaults=True)),
        "runs": runs,
        "may_share": {run.project for run in runs} <= set(access.changeable(user_of(request))),
        "experiment_count": len({run.experiment_id for run in runs}),
    }


def metric_names(runs: Sequence[Run]) -> list[str]:
    return sorted({*(name for name in THEIR_NAMES if returns.sources(runs, name)), *totals(runs)})


def view_of(query: QueryDict, runs: Sequence[Run]) -> curves.View:
    return parse_query(curves.View, query, group=query.get("group") or grouping(runs))


@require_safe
@shows_spec_errors
def curves_page(request: HttpRequest) -> HttpResponseBase:
    context = chosen(request)
    runs, selection = context["runs"], context["selection"]
    view = view_of(request.GET, runs)
    grouped = custom_groups.for_chart(runs, view.group, view)
    user, colours = user_of(request), {run.id: group.colour for group in grouped for run in group.runs}
    context |= {
        "chart_layout": chart_layout(runs, selection),
        "caveats": groups.caveats(runs, (run for group in grouped for run in group.runs)),
        "diff": spec_diff(grouped),
        "table": table.grouped(user, selection.queryset(user), request.GET.get("page"), "created", colours),
    }
    return render(request, "compare.html", context)


def spec_diff(grouped: Sequence[groups.Group]) -> dict[str, Any]:
    shown = grouped[:GROUPS_IN_A_DIFF]
    flats = [_group_config(group) for group in shown]
    # First those in which values differ, and then those that only some have.
    keys = dict.fromkeys(
        key for absence in (False, True) for key in configs.differing(flats, count_absence=absence)
    )
    return {
        "groups": shown,
        "more": len(grouped) - len(shown),
        "rows": [(key, [configs.as_text(flat.get(key, "")) for flat in flats]) for key in keys],
        "shared": [
            (key, configs.as_text(value))
            for flat in flats[:1]
            for key, value in flat.items()
            if key not in keys
        ],
    }


def _group_config(group: groups.Group) -> configs.Flat:
    """A group's config. Where its runs differ among themselves, it has every value."""
    values: dict[str, dict[str, None]] = {}
    for run in {(run.config_hash, run.steps): run for run in group.runs}.values():
        flat = (
            groups.learning_config(run)
            | configs.flatten(run.spec)
            | ({"steps": run.steps} if run.steps else {})
        )
        for key, value in flat.items():
            values.setdefault(key, {})[configs.as_text(value)] = None
    return {key: " / ".join(texts) for key, texts in values.items()}


@require_safe
@shows_spec_errors
def statistics_page(request: HttpRequest) -> HttpResponseBase:
    if "env" in request.GET:
        return redirect(f"{request.path}?{_with_bounds_joined(request)}")
    context = chosen(request)
    context["metrics"] = metric_names(context["runs"])
    context["live"] = any(run.active for run in context["runs"])
    context["kept"] = [item for item in request.GET.items() if item[0] not in _IN_THE_FORM]
    try:
        options = parse_query(StatisticsRequest, request.GET)
        context |= statistics_context(context["runs"], options)
    except SpecError as error:
        context["errors"] = {problem.field: problem.message for problem in error.problems}
        context["other_errors"] = [
            one for one in error.problems if one.field not in ("last", "step", "bounds")
        ]
    # From the query and not from the result, so that what was typed stays after an error.
    given: dict[str, tuple[str | float, str | float]] = {}
    with suppress(ValidationError):
        given = _TYPED_BOUNDS.validate_json(request.GET.get("bounds") or "{}")
    scaled = {env.name: env for env in context["result"].environments} if "result" in context else {}
    context["bounds"] = [
        (env, scaled.get(env), *given.get(env, ("", "")))
        for env in sorted({methods.environment(run) for run in context["runs"]})
    ]
    context["has_published"] = all(reference_scores.bounds(env) for env, *_ in context["bounds"])
    return render(request, "statistics.html", context)


def _with_bounds_joined(request: HttpRequest) -> str:
    """The query with its bounds as one value, as the URL and the API have them.

    The form has a row for each.
    """
    query = request.GET.copy()
    rows = zip(*(query.pop(name, []) for name in ("env", "low", "high")), strict=False)
    bounds = {env: [plain_number(low), plain_number(high)] for env, low, high in rows if low or high}
    query["bounds"] = json.dumps(bounds, separators=(",", ":")) if bounds else ""
    if query.pop("published", None):
        query["bounds"] = PUBLISHED
    query["step"] = plain_number(query.get("step", ""))
    return urlencode({name: value for name, value in query.items() if value})


def statistics_context(runs: Sequence[Run], options: StatisticsRequest) -> dict[str, Any]:
    result = statistics(runs, options)
    return {
        "result": result,
        "chart_data": result.model_dump(),
        "options": options,
        "aggregates": list(tables.aggregate_tables(result)),
    }
