"""Keeps the code that users send, once for each hash, for as long as something uses it."""

import tempfile
from datetime import timedelta
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.files.uploadedfile import TemporaryUploadedFile, UploadedFile
from django.db import transaction
from django.utils import timezone
from pydantic import BaseModel, Field

from webapp.accounts.models import User
from webapp.code import archive, permissions
from webapp.code.models import Code
from webapp.core.ids import new_id
from webapp.core.storage import store
from webapp.people import record
from webapp.runs import retention
from webapp.runs.models import Snapshot

MAX_DIFF_CHARACTERS = 2**20
KEPT_UNUSED = timedelta(days=7)


class Source(BaseModel):
    commit: str = Field("", pattern=r"^([0-9a-f]{40}|[0-9a-f]{64})?$", description="git's HEAD.")
    diff: str = Field("", max_length=MAX_DIFF_CHARACTERS, description="The changes since that commit.")
    as_is: bool = Field(False, description="Apply no .gitignore, and keep a single folder at the top.")


def upload(user: User, sent: "UploadedFile[Any]", source: Source) -> Code:
    permissions.require(user, "code", "Sending code")
    assert isinstance(sent, TemporaryUploadedFile)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "code.zip")
        sha256, sizes = archive.repack(
            Path(sent.temporary_file_path()), path, settings.MAX_CODE_BYTES, source.as_is
        )
        # A key of its own each time, so that no disposal of an earlier copy can take this one.
        key = f"code/{sha256}-{new_id()}.zip"
        store().put(key, path)
    fields = {"key": key, "size": sum(sizes.values()), "files": list(sizes.items()), "sent": timezone.now()}
    with transaction.atomic():
        code, created = Code.objects.select_for_update().get_or_create(sha256=sha256, defaults=fields)
        if not created:
            # The same files. Taking the new copy mends any damage to the old.
            retention.dispose_later(code.key)
            code.key, code.sent = key, timezone.now()
        # Any commit and diff of these files is true, and one with no diff is the most useful.
        if source.commit and (not code.commit or (code.diff and not source.diff)):
            code.commit, code.diff = source.commit, source.diff.replace("\0", "")
        code.save()
    record.about(None, code)
    return code


def forget_unused() -> None:
    unused = Code.objects.filter(sent__lt=timezone.now() - KEPT_UNUSED, experiments=None, sweeps=None)
    for sha256 in list(unused.values_list("pk", flat=True)):
        with transaction.atomic():
            code = unused.select_for_update(of=["self"]).filter(pk=sha256).first()
            if code and not Snapshot.objects.filter(run=None, plan__spec__code=sha256).exists():
                retention.dispose_later(code.key)
                code.delete()
