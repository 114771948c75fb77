from typing import Any, Literal

from django.http import HttpRequest
from ninja import Query, Router
from pydantic import BaseModel, Field

from webapp.api.schemas import Page, Pagination
from webapp.http.authentication import user_of
from webapp.projects import access

router = Router(tags=["projects"])


class ProjectOut(BaseModel):
    id: str
    name: str
    role: Literal["viewer", "member", "admin"] = Field(description="Your role, as far as the token allows.")


@router.get("/projects", response=Page[ProjectOut])
def list_projects(request: HttpRequest, pagination: Query[Pagination]) -> Any:
    page = pagination.of(access.projects(user := user_of(request)))
    roles = ((project, access.role_in(user, project)) for project in page["items"])
    return page | {
        "items": [
            {"id": project.id, "name": project.name, "role": role.label} for project, role in roles if role
        ]
    }
