"""What a backup keeps while the install goes on changing."""

import pytest

from webapp.cleanup.files import delete_pending
from webapp.core.storage import store
from webapp.operations import backup
from webapp.operations.archive import BackupError
from webapp.runs import trash
from webapp.worker_interface.payloads import AttemptResult, Outcome


@pytest.mark.django_db(transaction=True)
def test_a_backup_has_the_files_of_a_run_that_is_purged_meanwhile(
    run, start, save, user, tmp_path, monkeypatch
):
    job, copy = start(run), backup._copy
    kept, lost = save(job, run, 8).key, save(job, run, 16).key
    job.finish_attempt(AttemptResult(outcome=Outcome.FAILED, message="It raised."))
    (tmp_path / "file").write_text("weights")
    store().put(kept, tmp_path / "file")

    def purged_first(*arguments):
        if type(run).objects.exists():
            trash.delete(run.id, user)
            trash.purge(run.id)
        delete_pending()
        return copy(*arguments)

    monkeypatch.setattr(backup, "_copy", purged_first)
    manifest = backup.back_up(folder := tmp_path / "backup")
    assert (manifest.rows["runs.Run"], manifest.missing) == (1, [lost])
    assert (folder / "files" / kept).read_text() == "weights"
    assert folder.stat().st_mode & 0o777 == 0o700
    delete_pending()
    with pytest.raises(FileNotFoundError):
        store().size(kept)
    with pytest.raises(BackupError, match="exists already"):
        backup.back_up(folder)
