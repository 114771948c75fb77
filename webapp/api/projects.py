from typing import Any, Literal

from django.http import HttpRequest
from ninja import Query, Router
from pydantic import BaseModel, Field

from webapp.api.schemas import Page, Window
from webapp.http.authentication import user_of
from webapp.projects import access

router = Router(tags=["projects"])


class ProjectOut(BaseModel):
    id: str
    name: str
    role: Literal["viewer", "member", "admin"] = Field(description="Yours, as far as the token allows.")


@router.get("/projects", response=Page[ProjectOut])
def list_projects(request: HttpRequest, window: Query[Window]) -> Any:
    page = window.of(access.projects(user := user_of(request)))
    roles = ((own, access.role_in(user, own)) for own in page["items"])
    return page | {
        "items": [{"id": own.id, "name": own.name, "role": role.label} for own, role in roles if role]
    }
