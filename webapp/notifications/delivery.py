"""Sends notices. Each receiver has a thread to itself, so one that is dead holds up no other, and no run."""

import logging
import threading
from contextlib import closing, suppress
from datetime import timedelta

from django.core.mail import EmailMessage
from django.db import connection
from django.utils import timezone

from webapp.core.database import DATABASE_DOWN
from webapp.core.retry import first_line
from webapp.notifications import webhooks
from webapp.notifications.models import Notice, Webhook
from webapp.notifications.outbox import News

log = logging.getLogger(__name__)

# Before each further try. The first outlasts a try, so that no other scheduler sends it meanwhile.
WAITS = tuple(timedelta(minutes=minutes) for minutes in (1, 5, 30, 120, 360, 960))
MAX_THREADS = 16


class Post:
    def __init__(self) -> None:
        self.sending: dict[int | None, threading.Thread] = {}
        """By webhook. All e-mail goes through one server, and so counts as one receiver."""

    def send_due(self) -> None:
        self.sending = {receiver: thread for receiver, thread in self.sending.items() if thread.is_alive()}
        due = set(Notice.objects.filter(due__lte=timezone.now()).values_list("webhook", flat=True))
        for receiver in list(due - self.sending.keys())[: MAX_THREADS - len(self.sending)]:
            self.sending[receiver] = threading.Thread(target=_send_all, args=[receiver], daemon=True)
            self.sending[receiver].start()


def _send_all(webhook_id: int | None) -> None:
    own = Notice.objects.filter(webhook=webhook_id).select_related("webhook").order_by("due")
    with closing(connection), suppress(*DATABASE_DOWN):
        while notice := own.filter(due__lte=timezone.now()).first():
            later = timezone.now() + WAITS[min(notice.tries, len(WAITS) - 1)]
            # Put off before it is tried, so that a scheduler that dies while sending loses nothing.
            if own.filter(pk=notice.pk, tries=notice.tries).update(tries=notice.tries + 1, due=later):
                _try(notice)


def _try(notice: Notice) -> None:
    news, last = News.model_validate(notice.content), notice.tries >= len(WAITS)
    try:
        webhooks.deliver(notice.webhook, notice.id, news) if notice.webhook else _mail(notice, news)
        outcome, last = "Delivered", True
    except (webhooks.Undelivered, OSError) as error:
        outcome = f"Not delivered, as {first_line(error)}. {'Given up' if last else 'To be tried again'}"
        log.warning("The %s: %s.", notice, outcome)
    Webhook.objects.filter(pk=notice.webhook_id or 0).update(
        outcome=f"{timezone.now():%b %d, %H:%M} UTC: {outcome}."
    )
    if last:
        notice.delete()


def _mail(notice: Notice, news: News) -> None:
    subject = f"[rldeck] {' '.join(news.title.split())}"
    body = "\n\n".join([f"{news.title}.", *news.causes, news.url])
    EmailMessage(subject, body, to=[notice.email], headers={"Auto-Submitted": "auto-generated"}).send()
