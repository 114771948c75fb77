"""Form fields made from pydantic fields, and typed text made back into a spec's values."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from pydantic import BaseModel

from rlcore.core.errors import Problem, SpecError
from rlcore.planning.descriptions import FieldDescription, describe_fields
from rlcore.spec import text

_THOUSANDS = re.compile(r"\d{1,3}(,\d{3})+")
_fields_of = cache(describe_fields)


@dataclass
class Field:
    name: str
    """Its dotted place in a spec, such as `params.gamma`."""
    help: str
    default: str
    label: str = ""
    choices: tuple[str, ...] = ()
    basic: bool = False
    whole_number: bool = False
    lines: int = 1
    value: str = ""
    """What was typed. If it is empty, `default` holds."""
    error: str = ""
    suggestions: tuple[str, ...] = ()

    @property
    def id(self) -> str:
        return self.name.replace(".", "-")

    @property
    def options(self) -> list[str]:
        """With its value, or a browser would drop one that is not among them."""
        return list(dict.fromkeys(["", *self.choices, self.value]))

    def parsed(self) -> Any:
        typed = self.value or self.default
        if self.name == "tags":
            return split_tags(typed)
        return text.parse_value(
            plain_number(typed) if self.whole_number else typed, self.name.removeprefix("script_")
        )


def split_tags(typed: str) -> list[str]:
    return [tag.strip() for tag in typed.split(",") if tag.strip()]


def plain_number(typed: str) -> str:
    """Strips thousands separators. Pages print 100,000, so people type it too."""
    return typed.replace(",", "") if _THOUSANDS.fullmatch(typed.strip()) else typed


def as_text(value: Any, name: str = "") -> str:
    if name == "tags" and isinstance(value, list):
        return ", ".join(value)
    # A hyperparameter has no `name` here. For it, an empty list is a value like any other.
    if value in (None, {}) or (value == [] and name):
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def model_fields(model: type[BaseModel], prefix: str = "", only: Iterable[str] | None = None) -> list[Field]:
    by_name = {described.name: described for described in _fields_of(model)}
    return [field_of(by_name[name], prefix) for name in (by_name if only is None else only)]


def field_of(described: FieldDescription, prefix: str) -> Field:
    return Field(
        name=f"{prefix}.{described.name}".lstrip("."),
        label=described.name,
        help=described.help,
        default=as_text(described.default, described.name if not prefix else ""),
        choices=tuple(map(as_text, described.choices)),
        suggestions=tuple(described.suggestions),
        basic=described.basic,
        whole_number=described.whole_number,
    )


def collect(fields: Iterable[Field]) -> tuple[dict[str, Any], list[Problem]]:
    data: dict[str, Any] = {}
    problems: list[Problem] = []
    for field in fields:
        try:
            text.assign(data, field.name, field.parsed())
        except SpecError as error:
            problems += error.problems
    return data, problems


def place_errors(fields: Mapping[str, Field], problems: Iterable[Problem]) -> None:
    for problem in problems:
        parts = problem.field.split(".")
        if field := fields.get(problem.field):
            field.error = field.error or problem.message
        elif field := fields.get("extensions" if parts[0] == "extensions" else ".".join(parts[:2])):
            field.error = field.error or str(problem)
