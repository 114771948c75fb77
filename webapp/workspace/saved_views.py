"""Saves a workspace under a name."""

from urllib.parse import urlencode

from django.db import IntegrityError, transaction
from django.http import QueryDict
from pydantic import BaseModel

from rlcore.core.errors import spec_error
from rlcore.core.fields import validate
from rlcore.spec.experiment import Label
from webapp.analysis.curves import View
from webapp.audit import audit_log
from webapp.runs.labels import Notes
from webapp.workspace.models import SavedView
from webapp.workspace.state import WorkspaceState

_KEPT = {*WorkspaceState.model_fields, *View.model_fields, "log"}
# Followed by a chart's name, it holds that chart's vertical zoom.
HEIGHTS = "y:"


class ViewLabels(BaseModel):
    name: Label
    notes: Notes = ""


def stored_query(query: QueryDict) -> str:
    return urlencode(
        sorted(
            (key, text) for key, text in query.items() if text and (key in _KEPT or key.startswith(HEIGHTS))
        )
    )


def save(view: SavedView, labels: ViewLabels, query: QueryDict) -> None:
    view.name, view.notes, view.query = labels.name, labels.notes, stored_query(query)
    try:
        with transaction.atomic():
            view.save()
    except IntegrityError:
        raise spec_error("name", f"{view.project} has a view of that name already.") from None
    audit_log.add_subject(view.project, view)


def state_of(view: SavedView) -> WorkspaceState:
    return validate(WorkspaceState, QueryDict(view.query).dict())
