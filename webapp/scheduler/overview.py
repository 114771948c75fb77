"""The workers and the queue, as users see and steer them."""

from typing import Any

from django.db.models import Count, OuterRef, Prefetch, QuerySet, Subquery
from django.db.models.functions import Coalesce

from rlcore.core.fields import validate
from webapp.accounts.models import Role, User
from webapp.audit import audit_log
from webapp.core import broker
from webapp.core.errors import Forbidden
from webapp.jobs.models import State
from webapp.projects import access
from webapp.runs import listing
from webapp.runs.models import Run
from webapp.scheduler import queue
from webapp.workers import tokens
from webapp.workers.models import Worker, WorkerQuerySet, WorkerToken


def workers(user: User) -> WorkerQuerySet:
    """The online workers. `busy` counts each one's runs, and `running` has those that the user may see."""
    running = listing.runs(user, state=State.RUNNING)
    busy = (
        Run.objects.filter(worker=OuterRef("pk"), state=State.RUNNING)
        .values("worker")
        .annotate(n=Count("pk"))
    )
    return (
        Worker.objects.online()
        .annotate(busy=Coalesce(Subquery(busy.values("n")), 0))
        .select_related("token")
        .order_by("name", "started")
        .prefetch_related(Prefetch("runs", running, "running"))
    )


def set_draining(user: User, worker_id: str, draining: bool) -> Worker:
    audit_log.add_subject(None, Worker.objects.online().get(pk=worker_id))
    if not access.may_drain(user):
        raise Forbidden("", "Draining a worker needs a permission, which an admin gives on the Lab page.")
    Worker.objects.filter(pk=worker_id).update(draining=draining)
    broker.wake_scheduler()
    return workers(user).get(pk=worker_id)


def worker_tokens(user: User) -> QuerySet[WorkerToken]:
    access.require_lab_admin(user, Role.VIEWER)
    return WorkerToken.objects.select_related("user").order_by("pk")


def make_token(user: User, typed: dict[str, Any]) -> tuple[WorkerToken, str]:
    access.require_lab_admin(user)
    token, secret = tokens.issue(user, validate(tokens.WorkerTokenRequest, typed))
    audit_log.add_subject(None, token)
    return token, secret


def revoke_token(user: User, token_id: int) -> None:
    access.require_lab_admin(user)
    if token := WorkerToken.objects.filter(pk=token_id).first():
        audit_log.add_subject(None, token)
        token.delete()


def queued(user: User, offset: int, limit: int) -> tuple[dict[Run, int], int]:
    """A stretch of the queued runs that the user may see, each with its place, and how many there are."""
    places, visible = queue.places(), queue.waiting().filter(access.within(user, "experiment__project"))
    seen = set(visible.values_list("id", flat=True))
    order = [run_id for run_id in places if run_id in seen]
    chosen = order[offset : offset + limit]
    by_id = {run.id: run for run in listing.runs(user).filter(pk__in=chosen)}
    return {by_id[run_id]: places[run_id] for run_id in chosen if run_id in by_id}, len(order)
