"""Field types that accept values as people write them, and errors in plain words."""

import re
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal, InvalidOperation
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails

from rlcore.core.errors import Problem, SpecError, suggestion

MAX_COUNT = 10**15
MAX_SERIES = 2000
# The year 5138, which also catches times in milliseconds.
LATEST_TIME = 10**11


def _not_a_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"Must be a number, not {str(value).lower()}.")
    return value


def _whole(value: Any) -> int:
    try:
        number = Decimal(str(_not_a_bool(value)))
    except InvalidOperation:
        number = Decimal("NaN")
    if not number.is_finite() or number != number.to_integral_value():
        raise ValueError(f"Must be a whole number, such as 1000 or 1e3, not {short_repr(value)}.")
    if number.copy_abs() > MAX_COUNT:
        raise ValueError(f"Is too large: no count may pass {MAX_COUNT:.0e}.")
    return int(number)


def whole_number(value: Any, field: str) -> int:
    try:
        return _whole(value)
    except ValueError as error:
        raise SpecError(Problem(field, str(error))) from None


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("Must not hold a NUL character.")
    return text


def _widths(value: Any) -> Any:
    return re.findall(r"[^\s,x\[\]]+", value) if isinstance(value, str) else value


def _lower_case(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


Count = Annotated[int, BeforeValidator(_whole)]
"""The type of a hyperparameter that is a whole number, which may be written as 1e6."""
Real = Annotated[float, BeforeValidator(_not_a_bool)]
"""The type of a hyperparameter that is any finite number."""
NO_NUL = AfterValidator(_without_nul)
ANY_CASE = BeforeValidator(_lower_case)
SPLIT_WIDTHS = BeforeValidator(_widths)


_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}


def rename_bounds(schema: Any) -> None:
    """pydantic leaves its own names on bounds that follow a validator."""
    for name in _BOUNDS.keys() & schema if isinstance(schema, dict) and "type" in schema else ():
        schema[_BOUNDS[name]] = schema.pop(name)
    for part in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
        rename_bounds(part)


class StrictModel(BaseModel):
    """A frozen model that refuses unknown keys. A key may come in any letter case; an empty one is unset."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, json_schema_extra=rename_bounds
    )

    @model_validator(mode="before")
    @classmethod
    def _normalize_keys(cls, data: Any) -> Any:
        return normalize_keys(data) if isinstance(data, dict) else data


def normalize_keys(data: dict[Any, Any]) -> dict[str, Any]:
    normalized: dict[str, Any] = {}
    for key, value in data.items():
        name = str(key).strip().lower()
        if name in normalized:
            raise ValueError(f"The key {name} is given twice. Keep one.")
        normalized[name] = value
    return {name: value for name, value in normalized.items() if value is not None}


def short_repr(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


Model = TypeVar("Model", bound=BaseModel)


def validate(model: type[Model], data: Any, prefix: str = "") -> Model:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise SpecError(*_problems(model, error, prefix)) from None


def _problems(model: type[BaseModel], error: ValidationError, prefix: str) -> Iterator[Problem]:
    by_field: dict[str, list[tuple[ErrorDetails, type[BaseModel]]]] = defaultdict(list)
    for detail in error.errors()[:50]:
        owner, path = _locate(model, detail["loc"])
        by_field[".".join(filter(None, [prefix, *path]))].append((detail, owner))
    for field, errors in by_field.items():
        # A field that takes a number or a word fails both ways, and the message offers both.
        errors.sort(key=lambda pair: pair[0]["type"] == "literal_error")
        words = [detail["ctx"]["expected"] for detail, _ in errors[1:] if detail["type"] == "literal_error"]
        yield Problem(field, _explain(*errors[0]) + "".join(f" It may also be {word}." for word in words))


def _locate(model: type[BaseModel], location: tuple[int | str, ...]) -> tuple[type[BaseModel], list[str]]:
    """The model that owns the invalid field, and the field's path without list positions."""
    path: list[str] = []
    for part in location:
        path.append(str(part))
        inner = model.model_fields[part].annotation if part in model.model_fields else None
        if len(path) == len(location) or not (isinstance(inner, type) and issubclass(inner, StrictModel)):
            break
        model = inner
    return model, path


def _explain(detail: ErrorDetails, owner: type[BaseModel]) -> str:
    match detail["type"]:
        case "extra_forbidden":
            return f"Unknown key. {suggestion(str(detail['loc'][-1]), owner.model_fields)}"
        case "missing":
            return "Is required."
        case "value_error":
            return str(detail["ctx"]["error"])
        case "model_type" | "dict_type":
            return f"Must be a mapping of keys to values, not {short_repr(detail['input'])}."
        case "tuple_type" | "list_type":
            return f"Must be a list in square brackets, not {short_repr(detail['input'])}."
        case "too_short" | "string_too_short":
            return "Must not be empty."
        case "too_long":
            return f"May have {detail['ctx']['max_length']:,} items at most."
    message = re.sub(r"^(Input|String) should", "Must", detail["msg"]).split(", unable to")[0]
    return f"{message}, not {short_repr(detail['input'])}."
