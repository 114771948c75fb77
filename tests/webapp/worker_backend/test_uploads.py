import os
import time

from webapp.worker_backend import uploads
from webapp.worker_interface.payloads import Upload


def test_abandoned_pieces_are_deleted_once_in_a_period_and_not_at_each_upload(
    settings, monkeypatch, tmp_path
):
    monkeypatch.setattr(settings.DATA, "uploads", tmp_path)
    monkeypatch.setattr(time, "time", lambda: now)
    now, staged = 10**9, uploads.StagedFile("runs/a/b.zip", Upload(file_name="b.zip", size=3, version=1))
    assert staged.write(0, b"a") == 1
    (abandoned := tmp_path / "abandoned").touch()
    os.utime(abandoned, (0, 0))
    assert (staged.write(1, b"b"), abandoned.exists()) == (2, True)
    now += uploads.CLEANUP_SECONDS
    assert (staged.write(2, b"c"), abandoned.exists()) == (3, False)
