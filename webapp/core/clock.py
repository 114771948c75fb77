"""The database's clock, which all machines share. It may be set forward or back at any moment."""

import time
from datetime import datetime, timedelta

from django.conf import settings
from django.db import connection
from django.db.models import Q
from django.db.models.functions import Now


def has_heartbeat(within_seconds: float | None = None) -> Q:
    """Matches rows whose heartbeat is not lost. One from the future was sent before the clock went back."""
    lost = timedelta(seconds=settings.LOST_SECONDS)
    age = timedelta(seconds=within_seconds) if within_seconds else lost
    return Q(heartbeat__range=(Now() - age, Now() + lost))


def seconds() -> float:
    """The present, since the epoch."""
    if connection.vendor == "sqlite":
        return time.time()
    with connection.cursor() as cursor:
        cursor.execute("SELECT clock_timestamp()")
        now: datetime = cursor.fetchone()[0]
    return now.timestamp()
