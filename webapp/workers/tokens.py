"""Worker tokens, which open only the calls of `rldeck worker --url` and `rldeck slurm`."""

from pydantic import Field

from rlcore.core.errors import spec_error
from rlcore.core.fields import StrictModel
from rlcore.spec.experiment import Label
from webapp.accounts import credentials
from webapp.accounts.models import User
from webapp.projects import access
from webapp.workers.models import WorkerToken

PREFIX = "rlw"


class WorkerTokenRequest(StrictModel):
    name: Label = Field(description="What it is for, such as the cluster's name.")
    projects: list[Label] | None = Field(
        None, min_length=1, description="Names of the projects whose jobs its workers get. Default: all."
    )


def issue(admin: User, request: WorkerTokenRequest) -> tuple[WorkerToken, str]:
    ids = {name: project.id for name in request.projects or [] if (project := access.find_project(name))}
    if unknown := set(request.projects or []) - ids.keys():
        raise spec_error("projects", f"No project is named {min(unknown)}.")
    secret, digest = credentials.new_secret(PREFIX)
    token = WorkerToken.objects.create(
        user=admin, name=request.name, digest=digest, project_ids=sorted(set(ids.values())) or None
    )
    return token, secret


def find(secret: str) -> WorkerToken | None:
    return WorkerToken.objects.filter(digest=credentials.digest_of(secret), user__is_active=True).first()
