"""Hyperparameters as plain data, to make a form where their code cannot be loaded."""

from types import UnionType
from typing import Annotated, Any, Literal, Self, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from rlcore.algorithms.common.protocols import Algorithm
from rlcore.algorithms.extension.registry import find_extension
from rlcore.core.hyperparameters import traits
from rlcore.planning import requirements
from rlcore.spec.extensions import short_name

_SWITCHES: dict[Any, tuple[bool | None, ...]] = {bool: (True, False), bool | None: (None, True, False)}


class FieldDescription(BaseModel):
    name: str
    help: str
    default: Any
    choices: list[Any]
    suggestions: list[str] = []
    """Words that it takes besides other values."""
    basic: bool
    shapes_state: bool
    whole_number: bool


class PresetDescription(BaseModel):
    steps: int
    params: dict[str, Any]
    source: str = ""


class AlgorithmDescription(BaseModel):
    name: str
    summary: str
    step_unit: str
    needs_dataset: bool = False
    accepts_dataset: bool = False
    hyperparameters: list[FieldDescription]
    json_schema: dict[str, Any]
    presets: dict[str, PresetDescription]

    @classmethod
    def of(cls, algorithm: type[Algorithm], name: str) -> Self:
        presets = {
            env: PresetDescription(
                steps=preset.steps,
                params=_canonical(algorithm.Config, preset.params),
                source=getattr(preset, "source", ""),
            )
            for env, preset in algorithm.presets.items()
        }
        return cls(
            name=name,
            summary=algorithm.summary,
            step_unit=algorithm.step_unit,
            needs_dataset=requirements.needs_dataset(algorithm),
            accepts_dataset=requirements.accepts_dataset(algorithm),
            hyperparameters=describe_fields(algorithm.Config),
            json_schema=algorithm.Config.model_json_schema(),
            presets=presets,
        )


class ExtensionDescription(BaseModel):
    name: str
    """As metrics and dotted keys have it."""
    summary: str
    hyperparameters: list[FieldDescription]

    @classmethod
    def of(cls, name: str) -> Self:
        extension = find_extension(name)
        summary = (extension.__doc__ or "").strip().partition("\n")[0]
        return cls(name=short_name(name), summary=summary, hyperparameters=describe_fields(extension.Config))


def describe_fields(model: type[BaseModel]) -> list[FieldDescription]:
    defaults = _canonical(model, {})
    fields = []
    for name, info in model.model_fields.items():
        choices = get_args(info.annotation) if get_origin(info.annotation) is Literal else ()
        default = None if info.is_required() else info.get_default(call_default_factory=True)
        description = FieldDescription(
            name=name,
            help=" ".join(filter(None, [info.description, _condition(info)])),
            default=defaults.get(name, to_jsonable_python(default)),
            choices=list(_SWITCHES.get(info.annotation, choices)),
            suggestions=[] if choices else _words(info.annotation),
            basic=traits(info).basic,
            shapes_state=traits(info).shapes_state,
            whole_number=int in (requirements := _types(info.annotation)) and float not in requirements,
        )
        fields.append(description)
    return fields


def _condition(info: FieldInfo) -> str:
    needed = [f"{name}: {str(value).lower()}" for name, value in traits(info).only_with.items()]
    return f"Only with {' and '.join(needed)}." if needed else ""


def _words(annotation: Any) -> list[str]:
    literals = [kind for kind in _types(annotation) if get_origin(kind) is Literal]
    return [word for literal in literals for word in get_args(literal) if isinstance(word, str)]


def _types(annotation: Any) -> list[Any]:
    """The types that a single value may have."""
    if get_origin(annotation) is Annotated:
        return _types(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return [kind for part in get_args(annotation) for kind in _types(part)]
    return [annotation]


def _canonical(model: type[BaseModel], values: dict[str, Any]) -> dict[str, Any]:
    """As a resolved spec would hold them, unless the model needs more than these."""
    try:
        return model.model_validate(values).model_dump(mode="json")
    except ValidationError:
        return dict(to_jsonable_python(values))
