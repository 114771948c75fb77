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


class Placing(BaseModel):
    project: Label | None = None


def asked(model: type[Model], sent: QueryDict, **fixed: Any) -> Model:
    """An empty field keeps its default, and other keys are another model's."""
    given = {name: value for name, value in sent.items() if name in model.model_fields and value}
    return validate(model, given | fixed)


def refusing(view: Callable[..., HttpResponseBase]) -> Callable[..., HttpResponseBase]:
    """For a view that can show nothing once its URL is at fault."""

    @wraps(view)
    def guarded(request: HttpRequest, **arguments: str) -> HttpResponseBase:
        try:
            return view(request, **arguments)
        except SpecError as error:
            return failure(request, 422, "This cannot be shown", str(error))

    return guarded
