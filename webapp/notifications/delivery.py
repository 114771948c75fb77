"""Sends notifications. Each receiver has its own thread, so a dead one holds up no other, and no run."""

import logging
import threading
from contextlib import closing, suppress
from datetime import timedelta

from django.core.mail import EmailMessage
from django.db import connection
from django.db.models import Q
from django.utils import timezone

from webapp.core.database import DATABASE_DOWN
from webapp.core.retry import first_line
from webapp.notifications import webhooks
from webapp.notifications.models import Notification, Webhook
from webapp.notifications.outbox import NotificationContent

log = logging.getLogger(__name__)

# Before each further try. The first outlasts a try, so that no other scheduler sends it meanwhile.
RETRY_DELAYS = tuple(timedelta(minutes=minutes) for minutes in (1, 5, 30, 120, 360, 960))
MAX_THREADS = 16


class NotificationSender:
    def __init__(self) -> None:
        self.sending: dict[int | None, threading.Thread] = {}
        """By webhook. All e-mail goes through one server, and so counts as one receiver."""

    def send_due(self) -> None:
        self.sending = {receiver: thread for receiver, thread in self.sending.items() if thread.is_alive()}
        due = set(Notification.objects.filter(_is_due()).values_list("webhook", flat=True))
        for receiver in list(due - self.sending.keys())[: MAX_THREADS - len(self.sending)]:
            self.sending[receiver] = threading.Thread(target=_send_all, args=[receiver], daemon=True)
            self.sending[receiver].start()


def _is_due() -> Q:
    """A first try never waits, even if the clock has been set back."""
    return Q(tries=0) | Q(due__lte=timezone.now())


def _send_all(webhook_id: int | None) -> None:
    queued = Notification.objects.filter(webhook=webhook_id).select_related("webhook").order_by("due")
    with closing(connection), suppress(*DATABASE_DOWN):
        while notification := queued.filter(_is_due()).first():
            later = timezone.now() + RETRY_DELAYS[min(notification.tries, len(RETRY_DELAYS) - 1)]
            # Put off before it is tried, so that a scheduler that dies while sending loses nothing.
            if queued.filter(pk=notification.pk, tries=notification.tries).update(
                tries=notification.tries + 1, due=later
            ):
                _deliver(notification)


def _deliver(notification: Notification) -> None:
    content, last = (
        NotificationContent.model_validate(notification.content),
        notification.tries >= len(RETRY_DELAYS),
    )
    try:
        webhooks.deliver(notification.webhook, notification.id, content) if notification.webhook else _mail(
            notification, content
        )
        outcome, last = "Delivered", True
    except (webhooks.DeliveryFailed, OSError) as error:
        outcome = f"Not delivered, as {first_line(error)}. {'Given up' if last else 'To be tried again'}"
        log.warning("The %s: %s.", notification, outcome)
    Webhook.objects.filter(pk=notification.webhook_id or 0).update(
        outcome=f"{timezone.now():%b %d, %H:%M} UTC: {outcome}."
    )
    if last:
        notification.delete()


def _mail(notification: Notification, content: NotificationContent) -> None:
    subject = f"[rldeck] {' '.join(content.title.split())}"
    body = "\n\n".join([f"{content.title}.", *content.causes, content.url])
    EmailMessage(subject, body, to=[notification.email], headers={"Auto-Submitted": "auto-generated"}).send()
