"""Releases that do not fit, what a backup holds on to, logs, and limits."""

import json
import logging
import re
from pathlib import Path

import pytest
from django.conf import settings
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder

from tests.training import tiny_spec
from tests.webapp.browsers import post
from webapp.core import logs, release
from webapp.core.storage import store
from webapp.fleet.models import Worker
from webapp.fleet.scheduler import Scheduler
from webapp.operations import backup
from webapp.operations.archive import BackupError
from webapp.runs import retention, trash
from webapp.runs.lifecycle import Outcome


def test_a_worker_of_another_release_gets_no_runs_and_both_are_named(client, worker, run):
    Worker.objects.update(release="0.0.9+abcdef")
    Scheduler().run_pass()
    run.refresh_from_db()
    said = f"Worker one has rldeck 0.0.9+abcdef and the server has {release.name()}, so it gets no runs."
    assert (run.state, run.reason) == ("queued", said)
    assert client.get("/api/v1/workers").json()["items"][0]["misfit"] == said
    assert said in client.get("/workers").text


def test_a_database_of_another_release_is_refused_with_the_way_out(db):
    release.check_database()
    recorder = MigrationRecorder(connection)
    recorder.record_unapplied("people", "0001_initial")
    with pytest.raises(release.VersionMismatch, match="Upgrade the server first"):
        release.check_database()
    recorder.record_applied("runs", "9999_later")
    with pytest.raises(release.VersionMismatch, match=r"newer rldeck.*runs\.9999_later"):
        release.check_database(may_be_older=True)


@pytest.mark.django_db(transaction=True)
def test_a_backup_has_the_files_of_a_run_that_is_purged_meanwhile(
    run, start, save, user, tmp_path, monkeypatch
):
    lease, copy = start(run), backup._copy
    kept, lost = save(lease, run, 8).key, save(lease, run, 16).key
    lease.close(Outcome.FAILED, "It raised.")
    (tmp_path / "file").write_text("weights")
    store().put(kept, tmp_path / "file")

    def purged_first(*arguments):
        if type(run).objects.exists():
            trash.delete(run.id, user)
            trash.purge(run.id)
        retention.dispose()
        return copy(*arguments)

    monkeypatch.setattr(backup, "_copy", purged_first)
    manifest = backup.back_up(folder := tmp_path / "backup")
    assert (manifest.rows["runs.Run"], manifest.missing) == (1, [lost])
    assert (folder / "files" / kept).read_text() == "weights"
    assert folder.stat().st_mode & 0o777 == 0o700
    retention.dispose()
    with pytest.raises(FileNotFoundError):
        store().size(kept)
    with pytest.raises(BackupError, match="exists already"):
        backup.back_up(folder)


def test_a_log_line_carries_its_run_and_attempt_and_stays_one_entry():
    record = logging.makeLogRecord({"name": "worker", "levelname": "INFO", "msg": "one\ntwo"})
    with logs.about("abc", 2):
        assert logs.Formatter().format(record).endswith(" INFO worker run=abc attempt=2: one\n    two")
        entry = json.loads(logs.Formatter(as_json=True).format(record))
    assert (entry["run"], entry["attempt"], entry["message"]) == ("abc", 2, "one\ntwo")
    assert "run=" not in logs.Formatter().format(record)


def test_no_page_has_an_inline_script_or_handler():
    """The report that is saved as a file has to."""
    pages = [path for folder in settings.TEMPLATES[0]["DIRS"] for path in Path(folder).rglob("*.html")]
    inline = re.compile(r"<script(?![^>]* src=)|<[^>]* on[a-z]+=|javascript:|hx-on")
    assert [path.name for path in pages if inline.search(path.read_text())] == ["report.html"]


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        (
            tiny_spec(
                "dqn", steps=10**11, params={"buffer_size": 10**8}, env="rldeck/Arrows-v0", frame_stack=4
            ),
            "over the limit of 256 GB",
        ),
        (
            tiny_spec("redq", "Pendulum-v1", params={"net_arch": [8192] * 16, "n_critics": 20}),
            "over the limit of 256",
        ),
        (tiny_spec("cem", params={"net_arch": [4096, 4096], "pop_size": 5000}), "over the limit of 256 GB"),
        (tiny_spec(env="rldeck/Bandits-v0", env_args={"n_arms": 10**6}), "n_arms must be from 2 to 100"),
        (
            tiny_spec(env="rldeck/BitFlipping-v0", env_args={"n_bits": 10**10}),
            "n_bits must be from 1 to 1,000",
        ),
        (tiny_spec(seeds=list(range(1001))), "1,000 items at most"),
    ],
    ids=["replay", "networks", "population", "arms", "bits", "seeds"],
)
def test_what_is_too_large_is_refused_before_it_is_queued(client, spec, cause):
    reply = post(client, "/experiments", spec)
    assert (reply.status_code, cause in reply.json()["detail"]) == (422, True), reply.text
