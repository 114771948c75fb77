"""Form fields made from pydantic fields, and typed text made back into a spec's values."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel

from rlcore.config import traits
from rlcore.errors import Problem, SpecError
from rlcore.spec import text

_THOUSANDS = re.compile(r"\d{1,3}(,\d{3})+")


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
    value: str = ""
    error: str = ""

    @property
    def id(self) -> str:
        return self.name.replace(".", "-")

    @property
    def changed(self) -> bool:
        return self.value not in ("", self.default)

    def parsed(self) -> Any:
        if self.name == "tags":
            return split_tags(self.value)
        return text.parse_value(plain_number(self.value) if self.whole_number else self.value, self.name)


def split_tags(typed: str) -> list[str]:
    return [tag.strip() for tag in typed.split(",") if tag.strip()]


def plain_number(typed: str) -> str:
    """Pages print 100,000, so people type it too."""
    return typed.replace(",", "") if _THOUSANDS.fullmatch(typed.strip()) else typed


def as_text(value: Any, name: str = "") -> str:
    if name == "tags":
        return ", ".join(value)
    if value is None or value == {}:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def model_fields(model: type[BaseModel], prefix: str = "", only: Iterable[str] | None = None) -> list[Field]:
    fields = []
    for name in model.model_fields if only is None else only:
        info = model.model_fields[name]
        choices = get_args(info.annotation) if get_origin(info.annotation) is Literal else ()
        field = Field(
            name=f"{prefix}.{name}".lstrip("."),
            label=name,
            help=info.description or "",
            default="" if info.is_required() else as_text(info.default, name),
            choices=("true", "false") if info.annotation is bool else choices,
            basic=traits(info).basic,
            whole_number=int in (info.annotation, *get_args(info.annotation)),
        )
        fields.append(field)
    return fields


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
        if field := fields.get(problem.field):
            field.error = field.error or problem.message
