"""Keeps the code that users send, once for each hash, for as long as something uses it."""

import tempfile
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.files.uploadedfile import TemporaryUploadedFile, UploadedFile
from django.db import transaction
from django.utils import timezone
from pydantic import BaseModel, Field

from webapp.accounts.models import User
from webapp.audit import audit_log
from webapp.code import archive, permissions
from webapp.code.models import Code
from webapp.core.ids import new_id
from webapp.core.storage import store
from webapp.core.storage.deletion import delete_later

MAX_DIFF_CHARACTERS = 2**20


class CodeOrigin(BaseModel):
    """Where uploaded code came from, and how to read its zip."""

    commit: str = Field(
        "", pattern=r"^([0-9a-f]{40}|[0-9a-f]{64})?$", description="Commit hash of git's HEAD."
    )
    diff: str = Field("", max_length=MAX_DIFF_CHARACTERS, description="Diff against that commit.")
    as_is: bool = Field(False, description="Apply no .gitignore, and keep a single folder at the top.")


def upload(user: User, sent: "UploadedFile[Any]", source: CodeOrigin) -> Code:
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
            # The same files. Taking the new copy repairs any damage to the old.
            delete_later(code.key)
            code.key, code.sent = key, timezone.now()
        # Any commit and diff of these files is true, and one with no diff is the most useful.
        if source.commit and (not code.commit or (code.diff and not source.diff)):
            code.commit, code.diff = source.commit, source.diff.replace("\0", "")
        code.save()
    audit_log.add_subject(None, code)
    return code
