"""Where webhooks may go, and their messages: JSON that Slack takes, signed as in Standard Webhooks."""

import base64
import hmac
import html
import json
import secrets
import time
from urllib.parse import unquote

import httpx

from rlcore.core.errors import spec_error
from webapp.audit import audit_log
from webapp.notifications.models import AllowedWebhookPrefix, Notification, Webhook
from webapp.notifications.outbox import NotificationContent, link
from webapp.projects.models import Project

TIMEOUT_SECONDS = 10
MAX_URL_LENGTH = 2000
MAX_PER_PROJECT = 20


class DeliveryFailed(Exception):
    """A webhook was not delivered. The message is for project admins, so it holds no part of the URL."""


def _parsed(typed: str) -> httpx.URL:
    """Parses a URL with the library that sends, so that what is checked is what is called."""
    try:
        url = httpx.URL(typed.strip())
    except httpx.InvalidURL:
        url = httpx.URL()
    plain = not url.userinfo and ".." not in unquote(url.path).replace("\\", "/").split("/")
    if not (url.scheme in ("http", "https") and url.host and plain and len(str(url)) <= MAX_URL_LENGTH):
        raise spec_error(
            "url", "Give an address such as https://hooks.slack.com/, with no user name or password in it."
        )
    return url


def allow(typed: str) -> None:
    prefix = str(_parsed(typed).copy_with(query=None, fragment=None))
    audit_log.add_subject(None, AllowedWebhookPrefix.objects.get_or_create(prefix=prefix)[0])


def is_allowed(url: httpx.URL) -> bool:
    return any(
        (url.scheme, url.host, url.port) == (prefix.scheme, prefix.host, prefix.port)
        and f"{url.path}/".startswith(f"{prefix.path.rstrip('/')}/")
        for prefix in map(httpx.URL, AllowedWebhookPrefix.objects.values_list("prefix", flat=True))
    )


def add(project: Project, typed: str) -> Webhook:
    if not is_allowed(url := _parsed(typed)):
        raise spec_error(
            "url", "Webhooks may not go there. An admin of the lab says where they may, on the Lab page."
        )
    if project.webhooks.count() >= MAX_PER_PROJECT:
        raise spec_error("", f"A project may have {MAX_PER_PROJECT} webhooks at most.")
    secret = f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"
    audit_log.add_subject(project, webhook := project.webhooks.create(url=str(url), secret=secret))
    return webhook


def remove(webhook: Webhook) -> None:
    audit_log.add_subject(webhook.project, webhook)
    webhook.delete()


def send_test(webhook: Webhook, by: object) -> None:
    audit_log.add_subject(webhook.project, webhook)
    title, url = f"{by} is testing this webhook", link(f"/projects/{webhook.project_id}")
    content = NotificationContent(type="test", title=title, url=url, project=webhook.project.name)
    Notification.objects.create(webhook=webhook, content=content.model_dump())


def deliver(webhook: Webhook, message_id: str, content: NotificationContent) -> None:
    if not is_allowed(httpx.URL(webhook.url)):
        raise DeliveryFailed("webhooks may no longer go there")
    # Slack reads <!channel> and <url|words> as markup.
    title, *causes = (html.escape(text, quote=False) for text in (content.title, *content.causes))
    text = "\n".join([title, *causes, f"<{content.url}>"])
    body, now = json.dumps({"text": text} | content.model_dump()).encode(), str(int(time.time()))
    key = base64.b64decode(webhook.secret.removeprefix("whsec_"))
    signature = base64.b64encode(hmac.digest(key, f"{message_id}.{now}.".encode() + body, "sha256")).decode()
    headers = {
        "Content-Type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": now,
        "webhook-signature": f"v1,{signature}",
    }
    try:
        # Its body is not read, and a redirect is not followed.
        with httpx.stream(
            "POST", webhook.url, content=body, headers=headers, timeout=TIMEOUT_SECONDS
        ) as reply:
            if not reply.is_success:
                raise DeliveryFailed(f"it answered {reply.status_code}")
    except httpx.HTTPError as error:
        raise DeliveryFailed(f"it did not answer ({type(error).__name__})") from None
