"""Links that show chosen runs to anyone, and let them change nothing."""

from datetime import timedelta

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from rlcore.core.errors import spec_error
from webapp.accounts import credentials
from webapp.accounts.models import Role, User
from webapp.audit import audit_log
from webapp.projects import access
from webapp.projects.models import Project
from webapp.runs import listing
from webapp.runs.models import Run
from webapp.sharing.models import Share


@transaction.atomic
def issue(owner: User, runs: list[Run], title: str, view: str, days: int | None) -> str:
    """Makes a link, and gives its secret. It shows just these runs, whatever later passes their filter."""
    if not runs:
        raise spec_error("", "Choose some runs first.")
    for project in {run.project for run in runs}:
        access.require(owner, project, Role.MEMBER)
        audit_log.add_subject(project, title)
    secret, digest = credentials.new_secret("rls")
    expires = timezone.now() + timedelta(days) if days else None
    Share.objects.create(digest=digest, title=title, owner=owner, view=view, expires=expires).runs.set(runs)
    return secret


def alive() -> QuerySet[Share]:
    return Share.objects.filter(Q(expires=None) | Q(expires__gt=timezone.now())).select_related("owner")


def opened(secret: str) -> tuple[Share, list[Run]]:
    """The link with this secret, and those of its runs that its owner could still share."""
    share = alive().get(digest=credentials.digest_of(secret))
    shareable = access.within(share.owner, "experiment__project", Role.MEMBER)
    if not (runs := list(listing.runs(share.owner, "created").filter(shareable, pk__in=share.runs.all()))):
        raise Share.DoesNotExist
    return share, runs


def of_project(project: Project) -> QuerySet[Share]:
    return alive().filter(runs__experiment__project=project).distinct()


def revoke(shares: QuerySet[Share], share_id: int) -> None:
    share = shares.get(pk=share_id)
    for project in Project.objects.filter(experiments__runs__in=share.runs.all()).distinct():
        audit_log.add_subject(project, share)
    share.delete()


def end_lapsed() -> None:
    """Takes from each link the runs that its owner could no longer share, and deletes one with none left."""
    shared = Share.runs.through.objects
    for owner in User.objects.filter(pk__in=Share.objects.values("owner")):
        allowed = access.projects(owner, Role.MEMBER)
        shared.filter(share__owner=owner).exclude(run__experiment__project__in=allowed).delete()
    Share.objects.exclude(pk__in=shared.values("share")).delete()
