"""The queries behind lists of runs, for the pages and the API alike."""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from django.db.models import (
    Case,
    Count,
    Exists,
    F,
    FilteredRelation,
    FloatField,
    OuterRef,
    Q,
    QuerySet,
    Subquery,
    TextField,
    Value,
    When,
)
from django.db.models.expressions import Combinable
from django.db.models.functions import Cast, Coalesce, Lower

from rlcore.core.errors import spec_error
from webapp.accounts.models import User
from webapp.metrics import names
from webapp.metrics.models import Series
from webapp.projects import access
from webapp.runs import filters
from webapp.runs.models import ConfigValue, Experiment, LogChunk, ReturnMetric, Run

LOG_PIECES_PER_REPLY = 200
NEWEST = "-created"
FEW_RUNS = 5000


class Head(NamedTuple):
    runs: list[tuple[str, float | None]]
    """The experiment and `sort_number` of each."""
    is_all: bool


def runs(
    user: User, order: str = NEWEST, q: str = "", *, with_trash: bool = False, **columns: str | None
) -> QuerySet[Run]:
    """The runs that the user may see, each with `eval_return`, `sort_number` and `sort_text`.

    `order` is a key of the filter language, with a minus sign for the highest first.
    """
    lookups = {"state": "state", "experiment": "experiment", "project": "experiment__project__name"}
    columns["project"] = (project := columns.get("project")) and access.present_name(project)
    chosen = Q(**{lookups[name]: value for name, value in columns.items() if value})
    visible = (
        (Run.with_trash if with_trash else Run.objects)
        .select_related("experiment__project", "experiment__owner", "worker")
        .defer("worker__inventory", "worker__usage", "experiment__spec")
        .alias(evaluations=_joined(names.EVAL_RETURN))
        .annotate(eval_return=_final(names.EVAL_RETURN))
        .filter(access.within(user, "experiment__project"), chosen, filters.parse(user, q))
    )
    key, descending = _sort_key(user, order), order.startswith("-")
    number, text = _sort_values(key) if key else (None, None)
    if key and key.kind == "metric":
        visible = visible.alias(sorted_series=_joined(key.name))
    visible = visible.annotate(
        sort_number=Cast(number or Value(None), FloatField()),
        sort_text=Cast(text or Value(None), TextField()),
    )
    sorted_by = [F(name) for name, value in {"sort_number": number, "sort_text": text}.items() if value]
    first = [(column.desc if descending else column.asc)(nulls_last=True) for column in sorted_by]
    age = NEWEST if key else order
    # A benchmark's runs have one age, and its experiments their own. A join would mislead SQLite's planner.
    launched = Subquery(Experiment.objects.filter(pk=OuterRef("experiment")).values("created"))
    return visible.order_by(
        *first, age, launched.desc() if age == NEWEST else launched.asc(), "experiment", "seed", "id"
    )


def heads(user: User, sorted_runs: QuerySet[Any], order: str, count: int) -> Iterator[Head]:
    """Ever longer beginnings of `runs(user, order)`, from `count` runs to all. Ties may be reordered."""
    rows, key = sorted_runs.values_list("experiment", "sort_number"), _sort_key(user, order)
    metric = (
        "" if not key else names.EVAL_RETURN if key.name == "return" else key.name * (key.kind == "metric")
    )
    if metric == names.EVAL_RETURN and _picked_evaluations().exists():
        metric = ""
    # Where few runs pass, sorting them all is quicker than finding them in the metric's index.
    if metric and not sorted_runs.order_by()[FEW_RUNS:].exists():
        metric, count = "", FEW_RUNS + 1
    scored: list[tuple[str, float | None]] = []
    if metric:
        for more in _by_metric(sorted_runs, metric, order.startswith("-"), count):
            yield Head(scored := scored + more, is_all=False)
        rows = rows.filter(sort_number__isnull=True)
    while True:
        first = list(rows[:count])
        yield Head(scored + first, is_all=len(first) < count)
        count *= 2


def _by_metric(
    runs: QuerySet[Any], metric: str, descending: bool, count: int
) -> Iterator[list[tuple[str, float | None]]]:
    """Walks the index of the metric's last values in growing strides, so that nothing is sorted."""
    sign, beyond = ("-", "lt") if descending else ("", "gt")
    passes = Exists(runs.order_by().filter(pk=OuterRef("run")))
    experiment = Subquery(Run.objects.filter(pk=OuterRef("run")).values("experiment"))
    scored = (
        Series.objects.filter(passes, name=metric, last_value__isnull=False)
        .exclude(run__in=_non_finite(metric))
        .order_by(f"{sign}last_value", f"{sign}id")
        .values_list(experiment, "last_value", "id")
    )
    rest, walked = scored, 0
    while stride := list(rest[: max(count, walked // 2)]):
        yield [row[:2] for row in stride]
        walked, (_, value, last_id) = walked + len(stride), stride[-1]
        further = Q(**{f"last_value__{beyond}": value}) | Q(**{f"id__{beyond}": last_id})
        rest = scored.filter(further, **{f"last_value__{beyond}e": value})


def success_rates(run_ids: Collection[str]) -> dict[str, float]:
    """The latest evaluation's, for those of the runs that have one."""
    logged = Series.objects.filter(run__in=run_ids, name=names.EVAL_SUCCESS, count__gt=0, non_finite=0)
    return {run_id: rate for run_id, rate in logged.values_list("run", "last_value") if rate is not None}


def count_states(matching: QuerySet[Run]) -> Counter[str]:
    return Counter(dict(matching.order_by().values_list("state").annotate(Count("pk"))))


def is_by_result(user: User, order: str) -> bool:
    key = _sort_key(user, order)
    return key is not None and (key.kind == "metric" or key.name == "return")


def _sort_key(user: User, order: str) -> filters.Key | None:
    typed = order.removeprefix("-")
    return None if typed == "created" else filters.find_key(user, typed, "order")


def _joined(metric: str) -> FilteredRelation:
    return FilteredRelation("series", condition=Q(series__name=metric))


def _picked_evaluations() -> QuerySet[ReturnMetric]:
    return ReturnMetric.objects.filter(kind="evaluation")


def _non_finite(metric: str) -> QuerySet[Series, Any]:
    watched = [metric, names.EPISODE_RETURN, names.EVAL_RETURN]
    return Series.objects.filter(name__in=watched, non_finite__gt=0).values("run")


def _final(metric: str) -> Case:
    """A metric's last value.

    It is null once the metric or any return was not finite, so such a run never leads.
    """
    last: Combinable = F(
        "evaluations__last_value" if metric == names.EVAL_RETURN else "sorted_series__last_value"
    )
    if metric == names.EVAL_RETURN and (picked := _picked_evaluations()).exists():
        in_project = picked.filter(project=OuterRef(OuterRef("experiment__project"))).values("name")
        stand_in = Series.objects.filter(run=OuterRef("pk"), name__in=in_project, non_finite=0)
        last = Coalesce(last, Subquery(stand_in.values("last_value")[:1]))
    return Case(When(pk__in=_non_finite(metric), then=None), default=last, output_field=FloatField())


def _sort_values(key: filters.Key) -> tuple[Combinable | None, Combinable | None]:
    match key.kind:
        case "text":
            return None, Lower(filters.TEXT_COLUMNS[key.name])
        case "number":
            return F(filters.NUMBER_COLUMNS[key.name]), None
        case "metric":
            return _final(key.name), None
        case "config":
            config_value = ConfigValue.objects.filter(config_hash=OuterRef("config_hash"), key=key.name)
            return Subquery(config_value.values("number")), Subquery(config_value.values("text"))
    raise spec_error("order", "A run may have many tags, so they give no order. Filter by one instead.")


def log_after(run_id: str, cursor: int | None) -> tuple[str, int]:
    """A run's log from `cursor` on, and the cursor to go on from.

    With no cursor, the text is the log's end.
    """
    pieces = LogChunk.objects.filter(run=run_id)
    if cursor is None:
        chosen = list(pieces.reverse()[:LOG_PIECES_PER_REPLY])[::-1]
    else:
        chosen = list(pieces.filter(pk__gt=cursor)[:LOG_PIECES_PER_REPLY])
    return "".join(piece.text for piece in chosen), chosen[-1].pk if chosen else cursor or 0
