"""What a form needs to be accepted, and whether the reader may use one."""

import secrets
from collections.abc import Mapping
from typing import Any

from django import template
from django.utils.html import format_html

from webapp.accounts.models import User
from webapp.code import permissions
from webapp.core.errors import Forbidden

register = template.Library()


@register.simple_tag(takes_context=True)
def form_tokens(context: template.Context) -> str:
    """Its CSRF token, and the key by which it takes effect once."""
    field = '<input type="hidden" name="{}" value="{}">'
    token, key = context.get("csrf_token", ""), secrets.token_urlsafe()
    return format_html(field * 2, "csrfmiddlewaretoken", token, "key", key)


@register.filter
def may_run(user: User, spec: Mapping[str, Any]) -> bool:
    try:
        permissions.check(user, spec)
    except Forbidden:
        return False
    return True
