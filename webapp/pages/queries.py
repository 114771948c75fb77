"""Reads a page's state from its URL or its form."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

from django.core.files.uploadedfile import UploadedFile
from django.http import HttpRequest, HttpResponseBase, QueryDict
from pydantic import BaseModel

from rlcore.core.errors import Problem, SpecError, spec_error
from rlcore.core.fields import Model, validate
from rlcore.spec.experiment import Label
from rlcore.spec.text import parse_value
from webapp.http.error_pages import failure
from webapp.pages.fields import model_fields, plain_number


class ProjectChoice(BaseModel):
    project: Label | None = None


def parse_query(model: type[Model], sent: QueryDict, **fixed: Any) -> Model:
    """Validates a query string or form. An empty field keeps its default, and unknown keys are ignored."""
    given = {name: value for name, value in sent.items() if name in model.model_fields and value}
    return validate(model, given | fixed)


def read_form(model: type[Model], sent: QueryDict, as_yaml: Sequence[str] = ()) -> Model:
    """As `parse_query`, with numbers as pages print them. The errors of all fields come together."""
    numbers = {field.name for field in model_fields(model) if field.whole_number}
    given: dict[str, Any] = {name: str(sent.get(name, "")).strip() for name in model.model_fields}
    given = {name: plain_number(text) if name in numbers else text for name, text in given.items() if text}
    problems: list[Problem] = []
    for name in given.keys() & as_yaml:
        try:
            given[name] = parse_value(given.pop(name), name)
        except SpecError as error:
            problems += error.problems
    try:
        result = validate(model, given)
    except SpecError as error:
        raise SpecError(*error.problems, *problems) from None
    if problems:
        raise SpecError(*problems)
    return result


def sent_file(request: HttpRequest) -> "UploadedFile[Any]":
    if not (files := request.FILES.getlist("file")):
        raise spec_error("file", "Choose a zip file first.")
    return files[0]


def shows_spec_errors(view: Callable[..., HttpResponseBase]) -> Callable[..., HttpResponseBase]:
    """Decorates a view that can show nothing once its URL is at fault, so that it shows the error."""

    @wraps(view)
    def guarded(request: HttpRequest, **arguments: str) -> HttpResponseBase:
        try:
            return view(request, **arguments)
        except SpecError as error:
            return failure(request, 422, "This cannot be shown", str(error))

    return guarded
