"""Deletes the tokens, links and sessions whose maker has lost the role for them, so that none comes back."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import transaction
from django.db.models import F
from django.dispatch import Signal

from webapp.accounts.models import SignInLink, Token, User
from webapp.people.models import Invitation
from webapp.workers.models import WorkerToken

roles_changed = Signal()
"""For the later packages, which have links and tokens of their own."""


@contextmanager
def ending_lapsed_access() -> Iterator[None]:
    """Around any change of roles. Before it too, as release 0.2.0 only suspended what had lapsed."""
    with transaction.atomic():
        _end_lapsed_access()
        yield
        _end_lapsed_access()


def _end_lapsed_access() -> None:
    User.objects.filter(is_active=False).update(sessions_ended=F("sessions_ended") + 1)
    for model in (Token, SignInLink, WorkerToken):
        model.objects.filter(user__is_active=False).delete()
    for invitation in Invitation.objects.select_related("project", "inviter"):
        if invitation.has_lapsed:
            invitation.delete()
    roles_changed.send(None)
