"""The language of the filter box: `state:failed,paused tag:baseline params.gamma>0.98 eval/return>=400`."""

import math
import re
from collections.abc import Iterator
from functools import reduce
from operator import or_
from typing import Any, Literal, NamedTuple

from django.db.models import Exists, OuterRef, Q, QuerySet

from rlcore.core.errors import SpecError, nearest, spec_error, suggestion
from rlcore.core.fields import MAX_COUNT
from webapp.accounts.models import Role, User
from webapp.core import names
from webapp.jobs.models import State
from webapp.metrics.models import Series
from webapp.projects import access
from webapp.projects.models import Project
from webapp.runs import configs
from webapp.runs.models import ConfigValue, Experiment, Kind, Run, Tag

MAX_LENGTH = 2000
MAX_VALUES = 100
RUNS_FOR_SUGGESTIONS = 500

_WORD = r'"[^"]*"|[^\s"<>=!:]+'
_VALUE = r'"[^"]*"|\[[^\]]*\]|[^\s",<>=]+'
_TERM = re.compile(
    rf"\s*(?P<key>{_WORD})(?:\s*(?P<sign>[<>!=]=|[<>=:])\s*(?P<values>(?:{_VALUE})(?:,\s*(?:{_VALUE}))*))?"
)
_ORDERINGS = {"<": "lt", "<=": "lte", ">": "gt", ">=": "gte"}
_PLAIN_QUOTES = str.maketrans("\N{LEFT DOUBLE QUOTATION MARK}\N{RIGHT DOUBLE QUOTATION MARK}", '""')

ARCHIVED = {"yes": True, "true": True, "no": False, "false": False}
MAX_LISTED = 100
TEXT_COLUMNS = {
    "state": "state",
    "kind": "kind",
    "user": "experiment__owner__username",
    "project": "experiment__project__name",
    "experiment": "experiment__name",
    "name": "name",
    "id": "id",
}
NUMBER_COLUMNS = {
    "seed": "seed",
    "step": "step",
    "steps": "steps",
    "priority": "priority",
    "return": "eval_return",
}
_ALIASES = {"environment": "env", "algo": "algorithm", "owner": "user", "tags": "tag", "status": "state"}
_CHOICES = {"state": State.values, "kind": Kind.values}


class Key(NamedTuple):
    kind: Literal["text", "number", "tag", "config", "metric"]
    name: str


def _names(user: User) -> tuple[QuerySet[ConfigValue], QuerySet[Series]]:
    """The config values and series that the user may see, so that no suggestion gives others' away."""
    if access.in_all_projects(user, Role.VIEWER):
        return ConfigValue.objects.all(), Series.objects.all()
    seen = Run.objects.filter(access.within(user, "experiment__project"))
    return ConfigValue.objects.filter(config_hash__in=seen.values("config_hash")), Series.objects.filter(
        run__in=seen
    )


def find_key(user: User, typed: str, field: str) -> Key:
    """Resolves a key: a column, a config value with or without `params.`, or a metric's last value."""
    plain = _ALIASES.get(typed.lower(), typed.lower())
    if plain in TEXT_COLUMNS or plain in NUMBER_COLUMNS or plain == "tag":
        return Key("tag" if plain == "tag" else "text" if plain in TEXT_COLUMNS else "number", plain)
    if plain in ("algorithm", "env"):
        return Key("config", plain)
    config_values, metrics = _names(user)
    if "/" in typed and metrics.filter(name=typed).exists():
        return Key("metric", typed)
    for name in dict.fromkeys([typed, f"params.{typed}", plain, f"params.{plain}"]):
        if config_values.filter(key=name).exists():
            return Key("config", name)
    if metrics.filter(name=typed).exists():
        return Key("metric", typed)
    spellings = {spelling: key for key in known_keys(user) for spelling in (configs.short(key), key)}
    match = nearest(typed, spellings)
    hint = f"Did you mean {spellings[match]}?" if match else "Put text in quotes to search names for it."
    raise spec_error(field, f"No run has a hyperparameter or metric named {typed!r}. {hint}")


def known_keys(user: User) -> list[str]:
    """Those of the newest runs. Looking through all of a large lab's would take seconds."""
    visible = Run.objects.filter(access.within(user, "experiment__project"))
    newest = dict(visible.order_by("-created").values_list("id", "config_hash")[:RUNS_FOR_SUGGESTIONS])
    config_values = ConfigValue.objects.filter(config_hash__in=set(newest.values()))
    metrics = Series.objects.filter(run__in=newest)
    keys = config_values.order_by("key").values_list("key", flat=True).distinct()
    logged = metrics.order_by("name").values_list("name", flat=True).distinct()
    return [*TEXT_COLUMNS, *NUMBER_COLUMNS, "tag", *keys[:1000], *logged[:1000]]


def parse(user: User, text: str) -> Q:
    """Turns a filter into a condition on runs from `listing.runs`. All its terms must hold."""
    if len(text) > MAX_LENGTH:
        raise _bad(f"A filter may have {MAX_LENGTH:,} characters at most.")
    terms = list(_terms(text.translate(_PLAIN_QUOTES).strip()))
    if sum(len(values) or 1 for _, _, values in terms) > MAX_VALUES:
        raise _bad(f"A filter may have {MAX_VALUES} values at most.")
    return Q(
        *(_condition(user, key, sign, values) if sign else _mentions(key) for key, sign, values in terms)
    )


def _terms(text: str) -> Iterator[tuple[str, str, list[str]]]:
    position = 0
    while position < len(text):
        if not (match := _TERM.match(text, position)):
            rest = text[position:].strip()[:30]
            raise _bad(f"Cannot read on from {rest!r}. Write terms like tag:baseline or params.gamma>0.98.")
        position = match.end()
        values = [value.strip('"') for value in re.findall(_VALUE, match["values"] or "")]
        yield match["key"].strip('"'), match["sign"], values


def _mentions(word: str) -> Q:
    places = ("name", "notes", "experiment__name", "experiment__notes")
    return reduce(or_, (Q(**{f"{place}__icontains": word}) for place in places), Q(pk=word))


def _condition(user: User, typed: str, sign: str, values: list[str]) -> Q:
    if typed.lower() == "archived":
        if sign not in (":", "=") or len(values) > 1 or values[0].lower() not in ARCHIVED:
            raise _bad("Write archived:yes or archived:no, for the runs of such projects.")
        return Q(experiment__project__archived=ARCHIVED[values[0].lower()])
    key = find_key(user, typed, "q")
    if sign in _ORDERINGS and (key.kind in ("text", "tag") or len(values) > 1):
        raise _bad(f"{sign} compares a number with one other, as in params.gamma{sign}0.98.")
    if key.name in ("project", "user") and key.kind == "text":
        values = [_as_spelled(user, key.name, value) for value in values]
    matches = reduce(or_, (_matches(key, _ORDERINGS.get(sign, "exact"), value) for value in values))
    return ~matches if sign == "!=" else matches


def _as_spelled(user: User, key: str, value: str) -> str:
    """The name as it is stored. A project may also be given by a former name, or by its id."""
    if key == "user":
        return person.username if (person := User.objects.named(value)) else value
    visible = access.projects(user)
    known = {
        one: project.name for project in visible for one in (*project.former_names, project.name, project.id)
    }
    return known[found] if (found := names.matching(value, known, "q")) else value


def of_project(project: Project) -> str:
    """The filter for its runs. No value can hold a quote."""
    return f"project:{project.id}" if '"' in project.name.translate(_PLAIN_QUOTES) else f'project:"{project}"'


def in_scope(user: User, text: str, project: Project | None) -> str:
    """The filter, kept to the chosen project. With none, it leaves out the archived unless it names some."""
    if project:
        # First, or a term that lacks its value would take this one for it.
        return f"{of_project(project)} {text}".strip()
    hides_archived = access.projects(user).filter(archived=True).exists() and not _chooses_projects(text)
    return f"archived:no {text}".strip() if hides_archived else text


def _chooses_projects(text: str) -> bool:
    return any(
        key.lower() in ("project", "archived") and sign
        for key, sign, _ in _terms(text.translate(_PLAIN_QUOTES).strip())
    )


def _matches(key: Key, lookup: str, value: str) -> Q:
    match key.kind:
        case "text" if key.name in _CHOICES:
            if value.lower() not in _CHOICES[key.name]:
                raise _bad(f"{value!r} is no {key.name}. {suggestion(value, _CHOICES[key.name])}")
            if value.lower() == State.SUCCEEDED:
                # Nearly all runs have, and SQLite would still begin with the index of states.
                return ~Q(state__in=[state for state in State.values if state != State.SUCCEEDED])
            # Not `iexact`, for which PostgreSQL has no statistics and so picks a slow plan.
            return Q(**{key.name: value.lower()})
        case "text" if key.name in ("project", "user"):
            return Q(**{TEXT_COLUMNS[key.name]: value})
        case "text" if key.name == "experiment":
            return _in_experiment(value)
        case "text":
            return Q(**{f"{TEXT_COLUMNS[key.name]}__iexact": value})
        case "tag":
            return Q(Exists(Tag.objects.filter(run=OuterRef("pk"), name__iexact=value)))
        case "number":
            bound = _required_number(key, value)
            # Django would cut a fraction off, and find seed 1 for 1.5.
            if key.name != "return" and not bound.is_integer():
                if lookup == "exact":
                    return Q(pk__in=[])
                bound = math.floor(bound) if lookup in ("gt", "lte") else math.ceil(bound)
            return Q(**{f"{NUMBER_COLUMNS[key.name]}__{lookup}": bound})
        case "metric":
            last = {f"last_value__{lookup}": _required_number(key, value)}
            return Q(Exists(Series.objects.filter(run=OuterRef("pk"), name=key.name, **last)))
    if lookup != "exact":
        return _configured(key.name, Q(**{f"number__{lookup}": _required_number(key, value)}))
    spelled = re.sub(r",\s*", ", ", value) if value.startswith("[") else value
    number = _number(value)
    return _configured(key.name, Q(text__iexact=spelled) | (Q() if number is None else Q(number=number)))


def _configured(key: str, condition: Q) -> Q:
    matching = ConfigValue.objects.filter(condition, key=key)
    hashes = _if_few(matching, "config_hash")
    if hashes is None:
        return Q(Exists(matching.filter(config_hash=OuterRef("config_hash"))))
    return Q(config_hash__in=hashes)


def _in_experiment(name_or_id: str) -> Q:
    named = Experiment.objects.filter(Q(pk=name_or_id) | Q(name__iexact=name_or_id))
    ids = _if_few(named, "pk")
    return Q(experiment__in=named if ids is None else ids)


def _if_few(rows: QuerySet[Any], column: str) -> list[str] | None:
    """A rare match is looked up first, or the database would go through every run to find none."""
    found = list(rows.order_by().values_list(column, flat=True)[: MAX_LISTED + 1])
    return found if len(found) <= MAX_LISTED else None


def _number(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) and abs(number) <= 1000 * MAX_COUNT else None


def _required_number(key: Key, text: str) -> float:
    if (number := _number(text)) is None:
        raise _bad(f"{key.name} is compared with a number such as 0.98 or 1e6, not {text!r}.")
    return number


def _bad(message: str) -> SpecError:
    return spec_error("q", message)
