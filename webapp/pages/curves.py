"""What one chart draws, as its script fetches it and as CSV."""

from collections.abc import Iterator, Sequence
from typing import Any

import orjson
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.views.decorators.http import require_safe

from rlcore.core.errors import SpecError, spec_error
from webapp.analysis import curves, methods
from webapp.api.bodies import small_attachment
from webapp.core.ids import file_stem
from webapp.exchange.export import csv_text
from webapp.http.authentication import user_of
from webapp.http.problems import problem
from webapp.pages import charts
from webapp.pages.queries import parse_query, shows_spec_errors
from webapp.runs import returns
from webapp.runs.selection import Selection
from webapp.workspace.state import METRICS_IN_A_CHART


def _chart_data(request: HttpRequest) -> dict[str, Any]:
    chosen, env = parse_query(Selection, request.GET).compared(user_of(request)), request.GET.get("env", "")
    if len(metrics := request.GET.getlist("name", [""])) > METRICS_IN_A_CHART:
        raise spec_error("name", f"A chart shows {METRICS_IN_A_CHART} metrics at most.")
    # Counted first, so that points which come meanwhile leave the chart out of date.
    counts = (returns.counts(returns.sources(methods.on(env, chosen), name)) for name in metrics)
    stamp = {"points": sum(sum(of_runs.values()) for of_runs in counts), "version": charts.version(chosen)}
    return stamp | curves.overlaid(chosen, metrics, parse_query(curves.View, request.GET), env)


@require_safe
def curves_json(request: HttpRequest) -> HttpResponseBase:
    try:
        return HttpResponse(orjson.dumps(_chart_data(request)), "application/json")
    except SpecError as error:
        return problem(422, str(error))


@require_safe
@shows_spec_errors
def curves_csv(request: HttpRequest) -> HttpResponseBase:
    """The chart's data as CSV, exactly as it is drawn."""
    chart = _chart_data(request)
    content = csv_text(_rows(chart)).encode("utf-8-sig")
    return small_attachment(content, "text/csv; charset=utf-8", f"{file_stem(chart['name'], 'chart')}.csv")


def _rows(chart: dict[str, Any]) -> Iterator[Sequence[object]]:
    yield ["curve", "statistic", chart["axis"], "value", "low", "high", "spread", "seeds"]
    for band in chart["bands"]:
        for *numbers, seeds in zip(
            *(band[key] for key in ("x", "centre", "low", "high", "counts")), strict=True
        ):
            spread = "range" if seeds < chart["intervalFrom"] else "95% CI"
            yield [band["label"], chart["centre"], *numbers, spread, seeds]
    for line in chart["lines"]:
        finite = [(x, y) for x, y in zip(line["x"], line["y"], strict=True) if y is not None]
        non_finite = zip(line["nonFinite"]["x"], map(float, line["nonFinite"]["text"]), strict=True)
        for x, y in sorted([*finite, *non_finite], key=lambda point: point[0]):
            yield [line["label"], "run", x, y, None, None, "", 1]
