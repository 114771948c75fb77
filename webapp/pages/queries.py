"""Reads a page's state from its URL or its form."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.http import HttpRequest, HttpResponseBase, QueryDict
from pydantic import BaseModel

from rlcore.core.errors import SpecError
from rlcore.core.fields import Model, validate
from rlcore.spec.experiment import Label
from webapp.http.error_pages import failure


class ProjectChoice(BaseModel):
    project: Label | None = None


def parse_query(model: type[Model], sent: QueryDict, **fixed: Any) -> Model:
    """Validates a query string or form. An empty field keeps its default, and unknown keys are ignored."""
    given = {name: value for name, value in sent.items() if name in model.model_fields and value}
    return validate(model, given | fixed)


def shows_spec_errors(view: Callable[..., HttpResponseBase]) -> Callable[..., HttpResponseBase]:
    """Decorates a view that can show nothing once its URL is at fault, so that it shows the error."""

    @wraps(view)
    def guarded(request: HttpRequest, **arguments: str) -> HttpResponseBase:
        try:
            return view(request, **arguments)
        except SpecError as error:
            return failure(request, 422, "This cannot be shown", str(error))

    return guarded
