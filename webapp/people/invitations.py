"""Invitation links, each of which lets one person in."""

from datetime import timedelta

from django.db.models import QuerySet
from django.utils import timezone

from webapp.accounts import credentials
from webapp.accounts.models import Role, User
from webapp.audit import audit_log
from webapp.audit.models import AuditEntry
from webapp.core.errors import Conflict
from webapp.people.lapses import ending_lapsed_access
from webapp.people.models import Invitation
from webapp.projects.models import Membership, Project

LIFETIME = timedelta(days=7)
SPENT = "That invitation has been used or withdrawn, or is over a week old. Ask for another."


def issue(by: User, project: Project | None, role: Role, note: str) -> str:
    """Makes an invitation, and gives its link's secret."""
    secret, digest = credentials.new_secret("rli")
    Invitation.objects.filter(expires__lt=timezone.now()).delete()
    invitation = Invitation.objects.create(
        digest=digest, note=note, project=project, role=role, inviter=by, expires=timezone.now() + LIFETIME
    )
    audit_log.add_subject(project, f"{invitation}, as {role.label}")
    return secret


def pending() -> QuerySet[Invitation]:
    return Invitation.objects.filter(expires__gt=timezone.now()).select_related("project", "inviter")


def find(digest: str) -> Invitation | None:
    """The invitation with this digest, for as long as its inviter could still make it."""
    invitation = pending().filter(digest=digest).first()
    return None if not invitation or invitation.has_lapsed else invitation


def withdraw(invitation: Invitation) -> None:
    audit_log.add_subject(invitation.project, f"{invitation} from {invitation.inviter}")
    invitation.delete()


@ending_lapsed_access()
def accept(invitation: Invitation, user: User) -> None:
    """Uses up an invitation. A new user becomes a guest, unless it is to the lab. It lowers no role."""
    # Of two requests at once, only the one that deletes the row gets in.
    if not Invitation.objects.filter(pk=invitation.pk).delete()[0]:
        raise Conflict(SPENT)
    user.is_guest = bool(invitation.project) and (user.is_guest or user.pk is None)
    user.save()
    if project := invitation.project:
        membership, _ = Membership.objects.get_or_create(
            project=project, user=user, defaults={"role": invitation.role}
        )
        Membership.objects.filter(pk=membership.pk, role__lt=invitation.role).update(role=invitation.role)
    subject = f"{invitation} from {invitation.inviter}, as {invitation.get_role_display()}"
    AuditEntry.objects.create(who=str(user), action="accept invitation", subject=subject, project=project)
