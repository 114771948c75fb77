from functools import partial
from typing import Annotated, Any

from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from ninja import Header, Query, Router

from rlcore.core.fields import validate
from webapp.api import openapi
from webapp.api.bodies import attachment, one_by_one, read_numbers
from webapp.api.schemas import BatchOut, CountOut, MetricsOut, Page, Pagination, SeriesOut
from webapp.exchange import export
from webapp.http.open_streams import still_authorized
from webapp.metrics import columns, series
from webapp.runs import external
from webapp.runs.models import Experiment, Run
from webapp.streaming import stream

router = Router(tags=["metrics"])

JSON = "application/json"
EVENT_STREAM = "text/event-stream"
MAX_STREAMED_RUNS = 32
STREAMED_FROM = 50_000


@router.get("/runs/{run_id}/series", response=Page[SeriesOut])
def list_series(request: HttpRequest, run_id: str, pagination: Query[Pagination]) -> Any:
    return pagination.of(Run.objects.get(pk=run_id).series.order_by("name"))


@router.get("/runs/{run_id}/metrics", response=MetricsOut)
def read_metric(
    request: HttpRequest, run_id: str, name: str, points: Annotated[int | None, Query(ge=1, le=10**9)] = None
) -> Any:
    """Every point, or at most `points` of them, chosen so that the ends and all spikes show."""
    run = Run.objects.only("id").get(pk=run_id)
    count = series.counts(run.id).get(name, 0)
    # Not through the schema, which would check a million numbers one by one.
    if points and points < max(count, STREAMED_FROM):
        return HttpResponse(columns.of(*series.chart(run.id, name, points, count)), JSON)
    pieces = columns.whole(run.id, name, points)
    if count < STREAMED_FROM:
        return HttpResponse(pieces, JSON)
    return StreamingHttpResponse(one_by_one(pieces), JSON)


@router.post(
    "/runs/{run_id}/metrics",
    response=CountOut,
    openapi_extra=openapi.body(
        external.MetricPoints, {"name": "episode/return", "steps": [25], "values": [25.0], "start": 0}
    ),
)
def append_metric(request: HttpRequest, run_id: str) -> Any:
    """Appends to an external run. With `start`, points that it already has are ignored."""
    sent = validate(external.MetricPoints, read_numbers(request))
    return {"count": external.report(run_id, [sent])[sent.name]}


@router.post(
    "/runs/{run_id}/metrics/batch",
    response=BatchOut,
    openapi_extra=openapi.body(
        external.MetricBatch, {"series": [{"name": "loss", "steps": [25], "values": [0.5]}]}
    ),
)
def append_metrics(request: HttpRequest, run_id: str) -> Any:
    """Appends to many series of an external run at once. An empty batch is a heartbeat."""
    return external.report_batch(run_id, validate(external.MetricBatch, read_numbers(request)))


@router.get("/runs/{run_id}/metrics.csv", openapi_extra=openapi.replies_with("text/csv"))
def export_metrics(request: HttpRequest, run_id: str, name: str | None = None) -> StreamingHttpResponse:
    """Every point of one series, or of all, as rows of name, step, value and time."""
    run = Run.objects.get(pk=run_id)
    return attachment(
        export.csv_pieces([run], name, about_runs=False), "text/csv; charset=utf-8", f"run-{run.id}.csv"
    )


@router.get("/runs/{run_id}/stream", openapi_extra=openapi.replies_with(EVENT_STREAM))
def stream_run(
    request: HttpRequest, run_id: str, last_id: Annotated[str | None, Header(alias="Last-Event-ID")] = None
) -> StreamingHttpResponse:
    """Server-sent events: `points`, `cut`, `state` and `reset`. Open it first, then fetch the history."""
    run = Run.objects.get(pk=run_id)
    return _event_stream(request, run.experiment_id, [run.id], last_id)


@router.get("/experiments/{experiment_id}/stream", openapi_extra=openapi.replies_with(EVENT_STREAM))
def stream_experiment(request: HttpRequest, experiment_id: str) -> StreamingHttpResponse:
    """The events of the experiment's first 32 runs on one connection. Each names its `run`."""
    runs = Experiment.objects.visible().get(pk=experiment_id).runs_in_order()[:MAX_STREAMED_RUNS]
    return _event_stream(request, experiment_id, [run.id for run in runs], None)


def _event_stream(
    request: HttpRequest, experiment_id: str, run_ids: list[str], last_id: str | None
) -> StreamingHttpResponse:
    events = stream.events(run_ids, partial(still_authorized, request, experiment_id), last_id)
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return StreamingHttpResponse(events, EVENT_STREAM, headers=headers)
