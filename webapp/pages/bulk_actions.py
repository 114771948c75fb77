"""What a page says of an action on many runs: how many were changed, and why the others were left."""

from collections import Counter
from datetime import datetime
from typing import NamedTuple

from django.contrib import messages
from django.db.models import F
from django.http import HttpRequest, HttpResponse
from django.template.defaultfilters import pluralize
from django.views.decorators.http import require_POST

from webapp.accounts.models import User
from webapp.audit import audit_log
from webapp.core.errors import Conflict
from webapp.http.authentication import user_of
from webapp.pages.actions import back, counted, refuse
from webapp.runs.models import BulkAction

REASONS_SHOWN = 3
DONE = {
    "pause": "Paused",
    "resume": "Resumed",
    "cancel": "Cancelled",
    "tag": "Tagged",
    "untag": "Untagged",
    "delete": "Deleted",
    "restore": "Restored",
    "correct": "Corrected",
}


class Progress(NamedTuple):
    bulk: BulkAction
    verb: str
    left: list[str]


def progress(user: User) -> list[Progress]:
    """Of the user's actions that the scheduler does, until they are dismissed."""
    stored = user.bulk_actions.defer("runs").order_by("pk")
    return [Progress(bulk, DONE[bulk.action], _left(Counter(bulk.reasons))) for bulk in stored]


@require_POST
def dismiss(request: HttpRequest) -> HttpResponse:
    user_of(request).bulk_actions.filter(tried=F("total")).delete()
    return back(request, "runs")


def offer_undo(request: HttpRequest, count: int, moment: datetime) -> None:
    """Shows the Undo button. A deletion is identified by its moment, which all its runs share."""
    text = f"{count:,} run{pluralize(count, ' is,s are')} in the trash, for a week."
    messages.success(request, text, extra_tags=moment.isoformat())


def report(request: HttpRequest, bulk: BulkAction, remark: str = "") -> None:
    audit_log.set_action(f"{bulk.action} runs")
    if not bulk.has_ended:
        return None
    left = _left(Counter(bulk.reasons))
    if not bulk.done:
        return refuse(request, Conflict(" ".join(left) or "None of the chosen runs is there any more."))
    if bulk.action == "delete":
        offer_undo(request, bulk.done, bulk.created)
    else:
        messages.success(request, f"{DONE[bulk.action]} {counted(bulk.done, 'run')}.{remark}")
    for sentence in left:
        messages.warning(request, sentence)
    return None


def _left(reasons: Counter[str]) -> list[str]:
    left = [
        f"{count:,} left as {pluralize(count, 'it was,they were')}. {reason}"
        for reason, count in (+reasons).most_common(REASONS_SHOWN)
    ]
    if others := sum(count for _, count in reasons.most_common()[REASONS_SHOWN:]):
        left.append(f"{others:,} more left for other reasons.")
    return left
