"""One action on many runs. A few are changed at once, and more by the scheduler, a batch at a time."""

import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from django.core.exceptions import ObjectDoesNotExist
from django.db import transaction
from django.db.models import F, QuerySet

from rlcore.core.errors import SpecError
from webapp.accounts.models import User
from webapp.audit import audit_log
from webapp.core.errors import Conflict
from webapp.projects import access
from webapp.runs import corrections, labels, lifecycle, trash
from webapp.runs.models import BulkAction, Run

MAX_AT_ONCE = 100
RUNS_PER_BATCH = 50
# SQLite has one writer, and no queue for the others.
REST_SECONDS = 0.02


def _correct(bulk: BulkAction, run_id: str, position: int) -> None:
    typed = corrections.Correction.model_validate(bulk.arguments)
    numbered = typed if typed.seed is None else typed.model_copy(update={"seed": typed.seed + position})
    if not corrections.correct(bulk.user, run_id, numbered):
        raise Conflict("Nothing that was typed differs.")


_CHANGES: dict[str, Callable[[BulkAction, str, int], None]] = {
    "pause": lambda bulk, run_id, _: lifecycle.pause(run_id, bulk.user),
    "resume": lambda bulk, run_id, _: lifecycle.resume(run_id, bulk.user),
    "cancel": lambda bulk, run_id, _: lifecycle.cancel(run_id, bulk.user),
    "tag": lambda bulk, run_id, _: labels.add_tags(run_id, bulk.arguments["tags"]),
    "untag": lambda bulk, run_id, _: labels.remove_tags(run_id, bulk.arguments["tags"]),
    "delete": lambda bulk, run_id, _: trash.delete(run_id, bulk.user, bulk.created),
    "restore": lambda bulk, run_id, _: trash.restore(run_id, bulk.user),
    "correct": _correct,
}


def start(user: User, action: str, chosen: QuerySet[Run], **arguments: Any) -> BulkAction:
    """Changes each run whose state allows it, or leaves that to the scheduler, and counts the others."""
    rows = list(chosen.values_list("id", "state", "experiment__project", "experiment__project__name"))
    allowed = {project.id: project for project in access.changeable(user)}
    # Queued runs first, so that none takes the slot of one that stops.
    by_state = sorted(enumerate(rows), key=lambda numbered: numbered[1][1])
    runs = [(run_id, position) for position, (run_id, _, project, _) in by_state if project in allowed]
    refused = Counter(f"You may only look at {name}." for *_, project, name in rows if project not in allowed)
    bulk = BulkAction(
        user=user, action=action, arguments=arguments, runs=runs, total=len(runs), reasons=refused
    )
    if len(runs) > MAX_AT_ONCE:
        for project, count in Counter(row[2] for row in rows if row[2] in allowed).items():
            audit_log.add_subject(allowed[project], f"{count:,} runs")
        bulk.save()
        return bulk
    changed = Run.with_trash.filter(pk__in=_change(bulk, runs))
    for run in changed.select_related("experiment__project").defer("plan"):
        audit_log.add_subject(run.project, run)
    return bulk


def _change(bulk: BulkAction, runs: list[tuple[str, int]]) -> list[str]:
    changed, reasons = [], Counter(bulk.reasons)
    for run_id, position in runs:
        try:
            _CHANGES[bulk.action](bulk, run_id, position)
            changed.append(run_id)
        except (Conflict, SpecError) as error:
            reasons[str(error)] += 1
        except ObjectDoesNotExist:
            reasons[f"The run has just been {'restored or ' * (bulk.action == 'restore')}deleted."] += 1
    bulk.tried, bulk.done, bulk.reasons = bulk.tried + len(runs), bulk.done + len(changed), reasons
    return changed


def advance_all() -> None:
    """The scheduler calls it. A batch and its count are one transaction, so no run is changed twice."""
    for pk, runs in list(
        BulkAction.objects.filter(tried__lt=F("total")).order_by("pk").values_list("pk", "runs")
    ):
        while _advance(pk, runs):
            time.sleep(REST_SECONDS)


@transaction.atomic
def _advance(pk: int, runs: list[tuple[str, int]]) -> bool:
    bulk = BulkAction.objects.select_for_update().defer("runs").filter(pk=pk).first()
    if not bulk or bulk.has_ended:
        return False
    _change(bulk, runs[bulk.tried : bulk.tried + RUNS_PER_BATCH])
    bulk.save(update_fields=["tried", "done", "reasons"])
    return True
