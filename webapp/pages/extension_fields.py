"""The part of a form that is generated from the `Config` of each extension."""

from contextlib import suppress
from typing import Any, NamedTuple

from rlcore.algorithms.extension.registry import BUILT_IN
from rlcore.core.errors import SpecError
from rlcore.planning.descriptions import ExtensionDescription
from rlcore.planning.validation import ValidationRequest
from rlcore.spec import extensions
from rlcore.spec.experiment import ExperimentSpec
from webapp.accounts.models import User
from webapp.core.errors import Pending
from webapp.pages.fields import Field, as_text, field_of, model_fields
from webapp.runs import validation


class ExtensionGroup(NamedTuple):
    name: str
    summary: str
    fields: list[Field]


def known_extensions(user: User, listed: Any, code: str | None, timeout: float) -> list[ExtensionDescription]:
    """Their descriptions. None while a worker checks them, and none of one that cannot be loaded."""
    if names := [entry["name"] for entry in extensions.entries(listed)]:
        with suppress(SpecError, Pending):
            request = ValidationRequest(experiment={"extensions": names} | ({"code": code} if code else {}))
            return validation.validate_one(user, request, timeout).extensions
    return []


def group_of(description: ExtensionDescription, args: Any, for_a_fork: bool = False) -> ExtensionGroup:
    """`args` take the place of the defaults."""
    described = [one for one in description.hyperparameters if not (for_a_fork and one.shapes_state)]
    fields = [field_of(one, f"extensions.{description.name}") for one in described]
    for field in fields:
        field.default = (
            as_text(args[field.label]) if isinstance(args, dict) and field.label in args else field.default
        )
    return ExtensionGroup(description.name, description.summary, fields)


class ExtensionFields:
    def __init__(self, user: User, typed: dict[str, str], timeout: float) -> None:
        (self.names,) = model_fields(ExperimentSpec, only=["extensions"])
        self.names.suggestions, self.names.value = tuple(BUILT_IN), typed.get("extensions", "")
        listed = None
        with suppress(SpecError):
            listed = self.names.parsed()
        args = extensions.args_by_short_name(listed)
        known = {one.name: one for one in known_extensions(user, listed, typed.get("code"), timeout)}
        self.groups = [
            group_of(known[name], args[name]) if name in known else _as_typed(name, typed) for name in args
        ]

    @property
    def fields(self) -> list[Field]:
        return [self.names, *(field for group in self.groups for field in group.fields)]


def _as_typed(name: str, typed: dict[str, str]) -> ExtensionGroup:
    """So that nothing typed is lost while the code is being checked."""
    prefix = f"extensions.{name}."
    fields = [
        Field(key, "", "", key.removeprefix(prefix)) for key in typed if key.startswith(prefix) and typed[key]
    ]
    return ExtensionGroup(name, "", fields)
