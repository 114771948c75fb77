from django.db import models


class Disposal(models.Model):
    """A file or folder in storage whose files are to go, except those that a row names."""

    path = models.CharField(max_length=200)

    class Meta:
        db_table = "runs_disposal"

    def __str__(self) -> str:
        return self.path


class Hold(models.Model):
    """Keeps every file in storage while a backup copies them."""

    until = models.DateTimeField(help_text="So that a backup that is killed does not hold them for good.")

    class Meta:
        db_table = "runs_hold"

    def __str__(self) -> str:
        return f"hold until {self.until}"
