"""Issues and checks API tokens and one-time sign-in links."""

import hashlib
import secrets
from datetime import timedelta
from typing import Any

from django.utils import timezone

from webapp.accounts.models import SignInLink, Token, User
from webapp.core.datafolder import DataFolder, write_private

LINK_LIFETIME = timedelta(days=1)
LAST_USED_RESOLUTION = timedelta(hours=1)


def digest_of(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def new_secret(prefix: str) -> tuple[str, str]:
    """A random secret and its digest."""
    secret = f"{prefix}_{secrets.token_urlsafe(32)}"
    return secret, digest_of(secret)


def issue_token(user: User, name: str, days: int | None = None, **scope: Any) -> str:
    secret, digest = new_secret("rld")
    expires = timezone.now() + timedelta(days) if days else None
    Token.objects.create(user=user, name=name, digest=digest, expires=expires, **scope)
    return secret


def find_token(secret: str) -> Token | None:
    """The token with this secret, which may have expired."""
    return Token.objects.select_related("user").filter(digest=digest_of(secret), user__is_active=True).first()


def user_of_token(secret: str) -> User | None:
    """The user of a token that still works, able to do only what the token allows."""
    if not (token := find_token(secret)) or token.expired:
        return None
    if not token.used or timezone.now() - token.used > LAST_USED_RESOLUTION:
        Token.objects.filter(pk=token.pk).update(used=timezone.now())
    token.user.token = token
    return token.user


def issue_link(user: User, needs_click: bool = False) -> str:
    """Makes a one-time sign-in link, and gives its path."""
    secret, now = secrets.token_urlsafe(24), timezone.now()
    SignInLink.objects.filter(expires__lt=now).delete()
    SignInLink.objects.create(
        user=user, digest=digest_of(secret), expires=now + LINK_LIFETIME, needs_click=needs_click
    )
    # Not reverse(): loading the URLs would load torch.
    return f"/sign-in/{secret}"


def find_link(secret: str) -> SignInLink | None:
    links = SignInLink.objects.filter(expires__gt=timezone.now(), user__is_active=True)
    return links.select_related("user").filter(digest=digest_of(secret)).first()


def redeem_link(link: SignInLink) -> bool:
    """Of two requests at once, only the one that deletes the row gets in."""
    return bool(SignInLink.objects.filter(pk=link.pk).delete()[0])


def first_admin(data: DataFolder) -> User:
    """Gives the first admin, creating one if need be, and sees that the token file holds a working token."""
    admin = User.objects.filter(is_superuser=True, is_active=True).order_by("pk").first()
    if admin is None:
        admin = User.objects.create_superuser("admin", password=None)
    if not (data.token.exists() and find_token(data.token.read_text().strip())):
        write_private(data.token, issue_token(admin, "token file"))
    return admin
