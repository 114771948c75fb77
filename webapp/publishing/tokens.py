"""Tokens for actors, which may be on untrusted machines."""

from django.urls import ResolverMatch
from pydantic import Field

from rlcore.core.fields import StrictModel
from rlcore.spec.experiment import Label
from webapp.accounts import credentials
from webapp.accounts.models import Role, User
from webapp.projects import access
from webapp.publishing.models import ActorToken, Publication

# Each has a path to itself, as one view answers all the methods of a path.
ROUTES = ("api:get_policy_settings", "api:download_policy_file", "api:upload_episodes")


class ActorTokenRequest(StrictModel):
    name: Label = Field(description="Actor name. Its episodes are counted under this.")


def issue(publication: Publication, user: User, request: ActorTokenRequest) -> tuple[ActorToken, str]:
    secret, digest = credentials.new_secret("rla")
    return ActorToken.objects.create(
        publication=publication, user=user, name=request.name, digest=digest
    ), secret


def find(secret: str) -> ActorToken | None:
    tokens = ActorToken.objects.select_related("user", "publication")
    return tokens.filter(digest=credentials.digest_of(secret), user__is_active=True).first()


def allows(token: ActorToken, route: ResolverMatch | None) -> bool:
    return bool(
        route and route.view_name in ROUTES and list(route.kwargs.values()) == token.publication.words
    )


def end_lapsed() -> None:
    for user in User.objects.filter(pk__in=ActorToken.objects.values("user")):
        allowed = access.projects(user, Role.MEMBER)
        ActorToken.objects.filter(user=user).exclude(publication__project__in=allowed).delete()
