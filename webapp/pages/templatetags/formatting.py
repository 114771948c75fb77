"""How numbers and times read on the pages."""

import json
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from django import template
from django.conf import settings
from django.utils import timezone

from rlcore.envs.space_json import space_in_words
from rlcore.spec import departures
from webapp.analysis import tables
from webapp.analysis.groups import Group
from webapp.runs import configs, filters

register = template.Library()


@register.filter
def grouped(number: int) -> str:
    return f"{number:,}"


@register.filter
def score(value: float | str | None) -> str:
    if value is None or isinstance(value, str):
        return value or "\N{EN DASH}"
    return f"{value:,.1f}" if 10 <= abs(value) < 1e9 else f"{value:.3g}"


@register.filter
def percent(share: float | str) -> str:
    return score(share) if isinstance(share, str) else f"{share:.0%}"


@register.filter
def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h" if seconds < 48 * 3600 else f"{seconds / 86400:.0f} days"


@register.filter
def ago(moment: datetime) -> str:
    seconds = (timezone.now() - moment).total_seconds()
    return "just now" if seconds < 90 else f"{duration(seconds)} ago"


@register.filter
def reversed_order(key: str, order: str) -> str:
    """What a click on a column's head sorts by: the highest first, unless it is so already."""
    return key if order == f"-{key}" else f"-{key}"


@register.filter
def value_of(values: dict[str, object], key: str) -> str:
    return configs.as_text(values[key])


@register.filter
def labels(groups: Group | Iterable[Group]) -> str:
    """As JSON, for a script to know which curves belong to an element."""
    return json.dumps([group.label for group in ([groups] if isinstance(groups, Group) else groups)])


@register.simple_tag
def sso_name() -> str:
    return str(settings.OIDC_NAME) if settings.OIDC_URL else ""


register.filter(space_in_words)
register.filter("as_filter", filters.of_project)
register.filter(configs.short)
register.filter(tables.number)
register.filter(tables.seeds)


@register.filter(name="departures")
def departures_in_words(spec: dict[str, Any]) -> str:
    return departures.in_words(spec)
