from django.contrib.auth.models import AbstractUser
from django.db import models
from django.utils import timezone


class Role(models.IntegerChoices):
    """Each may do all that those before it may."""

    VIEWER = 1, "viewer"
    MEMBER = 2, "member"
    ADMIN = 3, "admin"


class User(AbstractUser):
    """`is_superuser` makes an admin of the lab, and so of every project."""

    is_guest = models.BooleanField(
        db_default=False, default=False, help_text="Has only the roles given by name, and makes no project."
    )
    may_drain = models.BooleanField(db_default=False, default=False)
    wants_notices = models.BooleanField(
        db_default=True, default=True, help_text="At `email`, if there is one."
    )

    token: "Token | None" = None
    """The one that the present request came with. It narrows what the user may do."""


class Token(models.Model):
    """Only a hash is kept, so a copy of the database opens nothing."""

    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    name = models.CharField(max_length=100)
    digest = models.CharField(max_length=64, unique=True)
    role = models.PositiveSmallIntegerField(
        choices=Role, db_default=Role.ADMIN, default=Role.ADMIN, help_text="The most that it acts as."
    )
    project = models.ForeignKey(
        "projects.Project",
        models.CASCADE,
        null=True,
        related_name="+",
        help_text="The only one that it opens.",
    )
    expires = models.DateTimeField(null=True)
    used = models.DateTimeField(null=True, help_text="Last, to within an hour.")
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

    def __str__(self) -> str:
        return f"sign-in link of {self.user}"


class Failures(models.Model):
    """Tries at one name's password since the last that was right. The name need not be anyone's."""

    name_digest = models.CharField(primary_key=True, max_length=64)
    count = models.PositiveIntegerField(default=0)
    not_before = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return f"{self.count} failures"


class Receipt(models.Model):
    """Says that the request with this Idempotency-Key has been carried out."""

    user = models.ForeignKey(User, models.CASCADE, related_name="+", db_index=False)
    key = models.CharField(max_length=200)
    digest = models.CharField(max_length=64)
    made = models.CharField(max_length=64, blank=True, help_text="The id of what it made, if anything.")
    created = models.DateTimeField(auto_now_add=True, db_index=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "key"], name="one_receipt_per_key")]

    def __str__(self) -> str:
        return self.key
