"""Queues notifications of ended runs: one for an experiment or a sweep, however many end together."""

from collections import Counter
from datetime import timedelta
from typing import Literal

from django.conf import settings
from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone
from pydantic import BaseModel

from webapp.accounts.models import User
from webapp.benchmarks.models import Benchmark
from webapp.jobs.models import ENDED, State
from webapp.notifications.models import Notification
from webapp.projects import access
from webapp.runs.models import Event, Experiment, Kind, Run
from webapp.sweeps.models import Sweep, SweepState

CAUSES_GIVEN = 3
CAUSE_CHARACTERS = 500

Source = Experiment | Sweep | Benchmark


class NotificationContent(BaseModel):
    type: Literal["experiment.ended", "sweep.ended", "benchmark.ended", "run.failed", "test"]
    title: str
    causes: list[str] = []
    url: str
    project: str


def link(path: str) -> str:
    """A page's full URL. It avoids reverse(), since loading the URLs would load torch into the scheduler."""
    return f"{settings.DATA.address(settings.PUBLIC_URL)}{path}"


def write_due() -> None:
    """Queues what is due. Only a failure is reported before its experiment, sweep or benchmark has ended."""
    pending, of_sweep = Event.objects.filter(needs_notification=True), "run__experiment__trial__sweep"
    if not pending.exists():
        return
    # Seeds tend to fail together, so the first waits a little for the others.
    now, wait = timezone.now(), timedelta(seconds=settings.NOTIFICATION_SECONDS)
    due_failures = pending.filter(kind=State.FAILED).exclude(time__range=(now - wait, now + wait))
    sweeps = Sweep.objects.filter(pk__in=pending.values(of_sweep))
    for sweep in sweeps.filter(Q(state=SweepState.FINISHED) | Q(pk__in=due_failures.values(of_sweep))):
        _notify(
            sweep, Run.with_trash.filter(experiment__trial__sweep=sweep), sweep.state == SweepState.FINISHED
        )
    of_benchmark = "run__experiment__cell__benchmark"
    unended = Run.objects.filter(experiment__cell__benchmark=OuterRef("pk")).exclude(state__in=ENDED)
    benchmarks = Benchmark.objects.filter(pk__in=pending.values(of_benchmark)).annotate(
        ended=~Exists(unended)
    )
    for benchmark in benchmarks.filter(Q(ended=True) | Q(pk__in=due_failures.values(of_benchmark))):
        _notify(
            benchmark, Run.with_trash.filter(experiment__cell__benchmark=benchmark), vars(benchmark)["ended"]
        )
    going = Run.objects.filter(experiment=OuterRef("pk")).exclude(state__in=ENDED)
    # Nothing says how many seeds a tracked experiment will have, so it has ended once no next one begins.
    silence = timedelta(seconds=settings.SILENCE_SECONDS)
    recent = pending.filter(
        run__experiment=OuterRef("pk"), run__kind=Kind.EXTERNAL, time__range=(now - silence, now + silence)
    )
    alone = Experiment.objects.filter(
        pk__in=pending.values("run__experiment"), trial=None, cell=None
    ).annotate(ended=~Exists(going) & ~Exists(recent))
    for experiment in alone.filter(Q(ended=True) | Q(pk__in=due_failures.values("run__experiment"))):
        _notify(experiment, Run.with_trash.filter(experiment=experiment), vars(experiment)["ended"])


@transaction.atomic
def _notify(source: Source, runs: QuerySet[Run], ended: bool) -> None:
    events, kept = Event.objects.filter(needs_notification=True, run__in=runs), runs.filter(deleted=None)
    failed = kept.filter(state=State.FAILED).order_by("created", "seed")
    if not ended:
        events = Event.objects.filter(
            pk__in=list(events.filter(kind=State.FAILED).values_list("pk", flat=True)),
            needs_notification=True,
        )
        failed = failed.filter(pk__in=events.values("run"))
    named = list(failed)
    # Of two schedulers, only the one whose UPDATE counts rows writes.
    if events.update(needs_notification=False) and (named or (ended and kept.exists())):
        _queue_for_receivers(
            source, _ended_content(source, kept, named) if ended else _failed_content(source, named)
        )


def _ended_content(source: Source, runs: QuerySet[Run], failed: list[Run]) -> NotificationContent:
    states = Counter(runs.values_list("state", flat=True))
    # A sweep leaves the runs that it stopped paused.
    words = {State.PAUSED: "stopped early"}
    counts = ", ".join(f"{states[state]:,} {words.get(state, state)}" for state in State if states[state])
    return NotificationContent(
        type=f"{source._meta.model_name}.ended",
        title=f"{source} has ended: {counts}",
        causes=_causes(failed),
        url=_page(source),
        project=source.project.name,
    )


def _failed_content(source: Source, failed: list[Run]) -> NotificationContent:
    alone = failed[0] if len(failed) == 1 else None
    return NotificationContent(
        type="run.failed",
        title=f"{alone} has failed" if alone else f"{len(failed):,} runs of {source} have failed",
        causes=_causes(failed),
        url=link(f"/runs/{alone.id}") if alone else _page(source),
        project=source.project.name,
    )


def _page(source: Source) -> str:
    return link(f"/{source._meta.model_name}s/{source.id}")


def _causes(failed: list[Run]) -> list[str]:
    first = {run.error: run for run in reversed(failed)}
    return [
        f"{first[error].label}{f' and {count - 1:,} more' * (count > 1)}: {error[:CAUSE_CHARACTERS]}"
        for error, count in Counter(run.error for run in failed).most_common(CAUSES_GIVEN)
    ]


def _queue_for_receivers(source: Source, content: NotificationContent) -> None:
    receivers = [Notification(webhook=webhook) for webhook in source.project.webhooks.all()]
    owner: User = source.owner
    if (
        settings.EMAIL_URL
        and owner.email
        and owner.wants_notifications
        and access.role_in(owner, source.project)
    ):
        receivers.append(Notification(email=owner.email))
    for notification in receivers:
        notification.content = content.model_dump()
        notification.save(force_insert=True)
