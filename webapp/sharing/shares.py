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
from webapp.workspace import contents
from webapp.workspace.models import SavedView
from webapp.workspace.saved_views import state_of


@transaction.atomic
def issue(owner: User, runs: list[Run], title: str, view: str, days: int | None) -> str:
    """Makes a link, and gives its secret. It shows just these runs, whatever later passes their filter."""
    if not runs:
        raise spec_error("", "Choose some runs first.")
    for project in {run.project for run in runs}:
        access.require(owner, project, Role.MEMBER)
        audit_log.add_subject(project, title)
    secret, share = _create(days, title=title, owner=owner, view=view)
    share.runs.set(runs)
    return secret


def issue_live(owner: User, view: SavedView, title: str, days: int | None) -> str:
    """Makes a link that shows whatever the view does when the link is opened."""
    access.require(owner, view.project, Role.MEMBER)
    audit_log.add_subject(view.project, title)
    return _create(days, title=title, owner=owner, saved_view=view)[0]


def _create(days: int | None, **fields: object) -> tuple[str, Share]:
    secret, digest = credentials.new_secret("rls")
    expires = timezone.now() + timedelta(days) if days else None
    return secret, Share.objects.create(digest=digest, expires=expires, **fields)


def alive() -> QuerySet[Share]:
    return Share.objects.filter(Q(expires=None) | Q(expires__gt=timezone.now())).select_related("owner")


def opened(secret: str) -> tuple[Share, list[Run]]:
    """The link with this secret, and those of its runs that its owner could still share."""
    share = alive().get(digest=credentials.digest_of(secret))
    if view := share.saved_view:
        if (access.role_in(share.owner, view.project) or 0) < Role.MEMBER:
            raise Share.DoesNotExist
        return share, contents.contents(share.owner, state_of(view), view.project).runs
    shareable = access.within(share.owner, "experiment__project", Role.MEMBER)
    if not (runs := list(listing.runs(share.owner, "created").filter(shareable, pk__in=share.runs.all()))):
        raise Share.DoesNotExist
    return share, runs


def of_project(project: Project) -> QuerySet[Share]:
    return alive().filter(Q(runs__experiment__project=project) | Q(saved_view__project=project)).distinct()


def revoke(shares: QuerySet[Share], share_id: int) -> None:
    share = shares.get(pk=share_id)
    of_runs = Project.objects.filter(experiments__runs__in=share.runs.all()).distinct()
    for project in [share.saved_view.project] if share.saved_view else of_runs:
        audit_log.add_subject(project, share)
    share.delete()


def end_lapsed() -> None:
    """Takes from each link the runs that its owner could no longer share, and deletes one with none left."""
    shared = Share.runs.through.objects
    for owner in User.objects.filter(pk__in=Share.objects.values("owner")):
        allowed = access.projects(owner, Role.MEMBER)
        shared.filter(share__owner=owner).exclude(run__experiment__project__in=allowed).delete()
        owner.shares.exclude(saved_view=None).exclude(saved_view__project__in=allowed).delete()
    Share.objects.filter(saved_view=None).exclude(pk__in=shared.values("share")).delete()
