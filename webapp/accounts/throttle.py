"""Slows down the guessing of one name's password. Links and single sign-on work all the while."""

from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from webapp.accounts.credentials import digest_of
from webapp.accounts.models import SignInFailures

FREE_TRIES = 5
LONGEST_WAIT_SECONDS = 900
FORGOTTEN_AFTER = timedelta(days=1)


@transaction.atomic
def register_try(name: str) -> float:
    """Counts a sign-in before it is checked, so many at once gain nothing. Gives the seconds to wait."""
    now = timezone.now()
    row, _ = SignInFailures.objects.select_for_update().get_or_create(
        pk=digest_of(name.casefold()), defaults={"not_before": now}
    )
    left = (row.not_before - now).total_seconds()
    # A longer wait means that the clock has been set back.
    if 0 < left <= LONGEST_WAIT_SECONDS and row.count >= FREE_TRIES:
        return left
    row.count += 1
    wait = min(2 ** (row.count - FREE_TRIES + 1), LONGEST_WAIT_SECONDS) if row.count >= FREE_TRIES else 0
    row.not_before = now + timedelta(seconds=wait)
    row.save()
    return 0


def reset(name: str) -> None:
    SignInFailures.objects.filter(pk=digest_of(name.casefold())).delete()


def delete_expired() -> None:
    SignInFailures.objects.filter(not_before__lt=timezone.now() - FORGOTTEN_AFTER).delete()
