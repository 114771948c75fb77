from django.db import models


class PendingDeletion(models.Model):
    """A file or folder in storage whose files are to be deleted, except those that a row refers to."""

    path = models.CharField(max_length=200)

    class Meta:
        db_table = "runs_disposal"

    def __str__(self) -> str:
        return self.path


class DeletionHold(models.Model):
    """Suspends the deletion of stored files while a backup copies them."""

    until = models.DateTimeField(
        help_text="Expiry, so that a backup that is killed does not keep the hold for good."
    )

    class Meta:
        db_table = "runs_hold"

    def __str__(self) -> str:
        return f"hold until {self.until}"
