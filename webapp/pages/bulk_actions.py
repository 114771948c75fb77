"""One action on many runs: each whose state allows it is changed, and the reply counts both kinds."""

from collections import Counter
from collections.abc import Callable, Iterable
from datetime import datetime

from django.contrib import messages
from django.core.exceptions import ObjectDoesNotExist
from django.http import HttpRequest
from django.template.defaultfilters import pluralize

from rlcore.core.errors import SpecError
from webapp.accounts.models import User
from webapp.audit import audit_log
from webapp.core.errors import Conflict
from webapp.pages.actions import counted, refuse
from webapp.pages.trash import offer_undo
from webapp.projects import access
from webapp.runs.models import Run

REASONS_SHOWN = 3
DONE = {
    "pause": "Paused",
    "resume": "Resumed",
    "cancel": "Cancelled",
    "tag": "Tagged",
    "untag": "Untagged",
    "delete": "Deleted",
    "correct": "Corrected",
}


def apply_to_each(user: User, runs: Iterable[Run], change: Callable[[str], None]) -> tuple[int, Counter[str]]:
    """Gives how many it changed, and how many it left for each reason."""
    done, reasons, allowed = 0, Counter[str](), set(access.changeable(user))
    # Queued runs first, so that none takes the slot of one that stops.
    for run in sorted(runs, key=lambda run: run.state):
        try:
            if run.project not in allowed:
                raise Conflict(f"You may only look at {run.project}.")
            change(run.id)
            audit_log.add_subject(run.project, run)
            done += 1
        except (Conflict, SpecError) as error:
            reasons[str(error)] += 1
        except ObjectDoesNotExist:
            reasons["The run has just been deleted."] += 1
    return done, reasons


def report(request: HttpRequest, action: str, done: int, reasons: Counter[str], moment: datetime) -> None:
    audit_log.set_action(f"{action} runs")
    left = [
        f"{count:,} left as {pluralize(count, 'it was,they were')}. {reason}"
        for reason, count in reasons.most_common(REASONS_SHOWN)
    ]
    if others := sum(count for _, count in reasons.most_common()[REASONS_SHOWN:]):
        left.append(f"{others:,} more left for other reasons.")
    if not done:
        return refuse(request, Conflict(" ".join(left) or "None of the chosen runs is there any more."))
    if action == "delete":
        offer_undo(request, done, moment)
    else:
        messages.success(request, f"{DONE[action]} {counted(done, 'run')}.")
    for sentence in left:
        messages.warning(request, sentence)
    return None
