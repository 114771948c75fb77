"""A form takes effect once, however often it is clicked or resent, and each repeat gets the first's result.

Every form has a random `key`. With the form's values it is the idempotency key, so other values act anew.
"""

import base64
import json
import time
from typing import Any

from cryptography.fernet import Fernet
from django.contrib import auth, messages
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils.crypto import salted_hmac
from django.utils.deprecation import MiddlewareMixin

from webapp.accounts import idempotency
from webapp.accounts.models import IdempotencyRecord, User
from webapp.http import form_replies
from webapp.http.authentication import user_of
from webapp.http.error_pages import failure

WAIT_SECONDS, POLL_SECONDS = 25, 0.05
# A later repeat is no double click. It is told so, and gets no secret and no session.
DOUBLE_CLICK_SECONDS = 60
_CLAIM = "rldeck.claim"


class RepeatedFormsMiddleware(MiddlewareMixin):
    def process_view(self, request: HttpRequest, *view: Any) -> HttpResponse | None:
        if request.method != "POST" or request.path_info.startswith("/api/") or not request.POST.get("key"):
            return None
        key, deadline = _keyed_hash(request, "key").hex(), time.monotonic() + WAIT_SECONDS
        while time.monotonic() < deadline:
            record, is_first = idempotency.claim(key)
            if is_first:
                request.META[_CLAIM] = record, request.session.session_key
                return None
            if record.reply:
                return _replayed(request, record)
            time.sleep(POLL_SECONDS)
        detail = "This was sent before, and has not finished. Reload the page to see what has become of it."
        return failure(request, 409, "Sent already", detail)

    def process_response(self, request: HttpRequest, response: HttpResponse) -> HttpResponse:
        if claim := request.META.get(_CLAIM):
            record, session_key = claim
            is_done = response.status_code == 302 and not form_replies.problems_of(request)
            if is_done and request.user.is_authenticated:
                record.reply = _sealed(request, response, request.session.session_key != session_key)
                record.save(update_fields=["reply"])
            else:
                record.delete()
        return (
            form_replies.for_script(request, response) if form_replies.is_from_script(request) else response
        )


def _keyed_hash(request: HttpRequest, purpose: str) -> bytes:
    values = sorted(item for item in request.POST.lists() if item[0] != "csrfmiddlewaretoken")
    files = sorted((name, file.name, file.size) for name, sent in request.FILES.lists() for file in sent)
    return salted_hmac(
        purpose, json.dumps([request.get_full_path(), values, files]), algorithm="sha256"
    ).digest()


def _cipher(request: HttpRequest) -> Fernet:
    """A reply may show a secret. Only the form can open it, so a copy of the database opens nothing."""
    return Fernet(base64.urlsafe_b64encode(_keyed_hash(request, "reply")))


def _sealed(request: HttpRequest, response: HttpResponse, has_new_session: bool) -> str:
    said = [
        (message.level, str(message), message.extra_tags or "") for message in messages.get_messages(request)
    ]
    # Reading them has used them up.
    for message in said:
        messages.add_message(request, *message)
    user = user_of(request)
    session = [user.pk, user.get_session_auth_hash()] if has_new_session else None
    reply = {"time": time.time(), "location": response["Location"], "messages": said, "session": session}
    return _cipher(request).encrypt(json.dumps(reply).encode()).decode()


def _replayed(request: HttpRequest, record: IdempotencyRecord) -> HttpResponse:
    reply = json.loads(_cipher(request).decrypt(record.reply))
    if time.time() - reply["time"] > DOUBLE_CLICK_SECONDS:
        messages.info(request, "That was sent before, so it was not done again.")
        return HttpResponseRedirect(reply["location"])
    # The browser has dropped the first reply, and with it the new session's cookie.
    if reply["session"]:
        user_id, auth_hash = reply["session"]
        user = User.objects.filter(pk=user_id, is_active=True).first()
        if user and user.get_session_auth_hash() == auth_hash:
            auth.login(request, user)
    # It may have them from the first reply after all.
    list(messages.get_messages(request))
    for message in reply["messages"]:
        messages.add_message(request, *message)
    return HttpResponseRedirect(reply["location"])
