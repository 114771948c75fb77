"""Deletes uploaded code once no experiment, sweep, run or snapshot has used it for a week."""

from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from webapp.code.models import Code
from webapp.core.storage.deletion import delete_later
from webapp.runs.models import Run, Snapshot

KEPT_UNUSED = timedelta(days=7)


def delete_unused() -> None:
    unused = Code.objects.filter(sent__lt=timezone.now() - KEPT_UNUSED, experiments=None, sweeps=None)
    for sha256 in list(unused.values_list("pk", flat=True)):
        with transaction.atomic():
            code = unused.select_for_update(of=["self"]).filter(pk=sha256).first()
            # An imported run, or its snapshot, may have other code than its experiment.
            users = (rows.filter(plan__spec__code=sha256) for rows in (Snapshot.objects, Run.with_trash))
            if code and not any(rows.exists() for rows in users):
                delete_later(code.key)
                code.delete()
