"""The queries behind lists of runs, for the pages and the API alike."""

from typing import Literal

from django.db.models import Exists, F, OuterRef, Q, QuerySet, Subquery

from webapp.metrics.models import Series
from webapp.runs.models import LogPiece, Run

Order = Literal["newest", "return"]

LOG_PIECES_PER_REPLY = 200


def runs(order: Order = "newest", **filters: str | None) -> QuerySet[Run]:
    """Each has `eval_return`: its latest evaluation, or None if it has ever scored a non-finite return."""
    own = Series.objects.filter(run=OuterRef("run"))
    tainted = own.filter(name__in=["episode/return", "eval/return"], non_finite__gt=0)
    score = Series.objects.filter(~Exists(tainted), run=OuterRef("pk"), name="eval/return")
    lookups = {"state": "state", "experiment": "experiment", "project": "experiment__project__name"}
    chosen = Q(**{lookups[name]: value for name, value in filters.items() if value})
    first = [F("eval_return").desc(nulls_last=True)] if order == "return" else []
    return (
        Run.objects.filter(chosen)
        .select_related("experiment__project", "experiment__owner", "worker")
        .defer("worker__inventory", "worker__usage", "experiment__spec")
        .annotate(eval_return=Subquery(score.values("last_value")))
        .order_by(*first, "-created", "experiment", "seed")
    )


def log_after(run_id: str, cursor: int | None) -> tuple[str, int]:
    """Text and the cursor to go on from. With no cursor, the text is the log's end."""
    pieces = LogPiece.objects.filter(run=run_id)
    if cursor is None:
        chosen = list(pieces.reverse()[:LOG_PIECES_PER_REPLY])[::-1]
    else:
        chosen = list(pieces.filter(pk__gt=cursor)[:LOG_PIECES_PER_REPLY])
    return "".join(piece.text for piece in chosen), chosen[-1].pk if chosen else cursor or 0
