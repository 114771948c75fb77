from contextlib import suppress
from typing import ClassVar

from django.contrib.auth.models import AbstractUser, UserManager
from django.db import models
from django.utils import timezone

from rlcore.core.errors import SpecError
from webapp.core import names


class Role(models.IntegerChoices):
    """A user's role in a project. Each may do all that those before it may."""

    VIEWER = 1, "viewer"
    MEMBER = 2, "member"
    ADMIN = 3, "admin"


class People(UserManager["User"]):
    use_in_migrations = False

    def named(self, name: str) -> "User | None":
        """In any letter case."""
        if user := self.filter(username=name).first():
            return user
        found = names.matching(name, self.values_list("username", flat=True), "name")
        return self.get(username=found) if found else None

    def get_by_natural_key(self, username: str | None) -> "User":
        with suppress(SpecError):
            if user := self.named(username or ""):
                return user
        raise User.DoesNotExist


class User(AbstractUser):
    """A user. `is_superuser` makes an admin of the lab, and so of every project."""

    is_guest = models.BooleanField(
        db_default=False,
        default=False,
        help_text="Guest: has only the roles given by name, and makes no project.",
    )
    may_drain = models.BooleanField(db_default=False, default=False)
    wants_notifications = models.BooleanField(
        db_column="wants_notices",
        db_default=True,
        default=True,
        help_text="E-mail notifications, sent to `email`.",
    )

    sessions_ended = models.PositiveIntegerField(
        db_default=0, default=0, help_text="Raising it ends all of the user's sessions."
    )

    objects: ClassVar[People] = People()

    token: "Token | None" = None
    """The token that the present request came with. It narrows what the user may do."""

    def get_session_auth_hash(self) -> str:
        return super().get_session_auth_hash() + str(self.sessions_ended or "")


class Token(models.Model):
    """An API token. Only its hash is stored, so a copy of the database opens nothing."""

    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    name = models.CharField(max_length=100)
    digest = models.CharField(max_length=64, unique=True)
    role = models.PositiveSmallIntegerField(
        choices=Role,
        db_default=Role.ADMIN,
        default=Role.ADMIN,
        help_text="Highest role that the token acts in.",
    )
    project = models.ForeignKey(
        "projects.Project",
        models.CASCADE,
        null=True,
        related_name="+",
        help_text="Project scope. Null for all of the user's.",
    )
    expires = models.DateTimeField(null=True)
    used = models.DateTimeField(null=True, help_text="Last use, to within an hour.")
    created = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.name

    @property
    def expired(self) -> bool:
        return self.expires is not None and self.expires <= timezone.now()


class SignInLink(models.Model):
    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    digest = models.CharField(max_length=64, unique=True)
    expires = models.DateTimeField()
    needs_click = models.BooleanField(
        db_default=False, default=False, help_text="For one that is sent on, as chat programs open links."
    )

    def __str__(self) -> str:
        return f"sign-in link of {self.user}"


class SignInFailures(models.Model):
    """Failed sign-ins under one name since the last that succeeded. The name need not be a user's."""

    name_digest = models.CharField(primary_key=True, max_length=64)
    count = models.PositiveIntegerField(default=0)
    not_before = models.DateTimeField(db_index=True)

    class Meta:
        db_table = "accounts_failures"

    def __str__(self) -> str:
        return f"{self.count} failures"


class IdempotencyRecord(models.Model):
    """Records that the request with this Idempotency-Key has been carried out."""

    user = models.ForeignKey(
        User, models.CASCADE, null=True, related_name="+", db_index=False, help_text="Null for a page's form."
    )
    key = models.CharField(max_length=200)
    digest = models.CharField(max_length=64)
    made = models.CharField(
        max_length=64, blank=True, help_text="Id of what the request created, if anything."
    )
    reply = models.TextField(
        blank=True, db_default="", help_text="A form's reply, encrypted, once it has one."
    )
    created = models.DateTimeField(auto_now_add=True, db_index=True)

    class Meta:
        db_table = "accounts_receipt"
        constraints = [
            models.UniqueConstraint(fields=["user", "key"], name="one_receipt_per_key"),
            models.UniqueConstraint(
                fields=["key"], condition=models.Q(user=None), name="one_receipt_per_form"
            ),
        ]

    def __str__(self) -> str:
        return self.key
