"""Authorizes a request that stays open again, since its token, session or role may have gone."""

import copy

from django.contrib import auth
from django.http import HttpRequest

from webapp.accounts import credentials
from webapp.accounts.models import User
from webapp.http.authentication import bearer
from webapp.projects import access


def still_authorized(request: HttpRequest, experiment_id: str) -> bool:
    user = _user_now(request)
    return user is not None and access.projects(user).filter(experiments=experiment_id).exists()


def _user_now(request: HttpRequest) -> User | None:
    if (secret := bearer(request)) is not None:
        return credentials.user_of_token(secret)
    # The request's own session has cached what it read.
    fresh = copy.copy(request)
    fresh.session = type(request.session)(request.session.session_key)
    user = auth.get_user(fresh)
    return user if isinstance(user, User) else None
