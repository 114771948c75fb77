"""Declares a hyperparameter: its default, help text and bounds, and what depends on it."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from pydantic import Field
from pydantic.fields import FieldInfo


class Traits(NamedTuple):
    basic: bool = False
    """The launch form shows it among the main hyperparameters."""
    shapes_state: bool = False
    """The contents of a snapshot depend on it, so a fork cannot change it."""
    affects_training: bool = True
    only_with: Mapping[str, Any] = MappingProxyType({})
    """It has an effect only while these hyperparameters have these values."""
    omit_default: bool = False
    """A stored spec leaves it out while it changes nothing, and so equals one from before it existed."""


def hyperparameter(
    default: Any,
    description: str,
    *,
    basic: bool = False,
    shapes_state: bool = False,
    affects_training: bool = True,
    only_with: Mapping[str, Any] | None = None,
    omit_default: bool = False,
    **bounds: Any,
) -> Any:
    """A field of an algorithm's `Config`. `bounds` are pydantic's: `ge`, `gt`, `le` and `lt`."""
    extra = Traits(basic, shapes_state, affects_training, dict(only_with or {}), omit_default)._asdict()
    return Field(default, description=description, json_schema_extra=extra, validate_default=True, **bounds)


def traits(field: FieldInfo) -> Traits:
    extra: dict[str, Any] = field.json_schema_extra if isinstance(field.json_schema_extra, dict) else {}
    return Traits(**{name: extra[name] for name in Traits._fields if name in extra})
