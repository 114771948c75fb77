import errno
import itertools
import math
import os
from contextlib import suppress

import httpx
import pytest

from rlcore.core.errors import RLCoreError
from tests.webapp.browsers import post, with_token
from tests.webapp.http.test_every_route import stored
from webapp.accounts.credentials import issue_token
from webapp.code import probes
from webapp.code.models import Probe
from webapp.core.errors import LeaseLost, Pending, Unavailable
from webapp.core.storage import store
from webapp.core.storage.folder import FolderStore
from webapp.http.worker_calls import CALLS
from webapp.metrics import series
from webapp.runs import lifecycle, playbacks
from webapp.runs.models import Playback, Snapshot
from webapp.scheduler.scheduler import Scheduler
from webapp.worker_interface import http, payloads
from webapp.workers.inventory import Usage
from webapp.workers.models import Worker
from worker.http_connection import WorkerRefused
from worker.job_client import JobClient

STOPPED = payloads.AttemptResult(outcome="stopped")


@pytest.fixture
def claimed(holder):
    """Has a new token's worker take a run, as its heartbeat tells it to."""

    def claimed(run, worker_id="mine"):
        mine = holder()
        mine.register(worker_id)
        lifecycle.open_attempts({run.id: (Worker.objects.get(pk=worker_id), "")})
        assert mine.server.report_usage(worker_id, Usage())
        (delivered,) = mine.delivered
        job = JobClient(mine.server, delivered.kind, delivered.job_id, delivered.attempt)
        job.call(job.server.claim_run)
        job.connection = mine.connection
        return job

    return claimed


def test_another_token_can_do_nothing_with_an_attempt_or_its_worker(holder, claimed, run, save):
    job, other = claimed(run), holder()
    snapshot, lease = save(job, run, 16), job.lease
    other.register("theirs")
    upload = payloads.Upload(file_name="a.zip", size=0, version=1)
    calls = {
        "claim_run": {},
        "claim_playback": {},
        "claim_probe": {},
        "renew": {},
        "begin_attempt": {"snapshot": None, "damaged": {}},
        "write": {"sequence": 1, "batch": payloads.WriteBatch(log="x")},
        "finish_attempt": {"sequence": 1, "result": STOPPED},
        "download_piece": {"key": snapshot.key, "offset": 0},
        "upload_piece": {"upload": upload, "offset": 0, "piece": ""},
        "finish_upload": {"upload": upload, "sha256": ""},
    }
    tested_apart = {
        "register",
        "report_usage",
        "deregister",
        "finish_short_job",
        "get_settings",
        "report_slurm",
    }
    assert calls.keys() | tested_apart == CALLS
    before = stored()
    for name, arguments in calls.items():
        with pytest.raises(LeaseLost):
            other.connection.send(name, {"lease": lease} | arguments)
    with pytest.raises(RLCoreError, match="Another worker has the id"):
        other.register("mine")
    assert not other.server.report_usage("mine", Usage())
    other.server.deregister("mine")
    assert stored() == before


def test_a_worker_reaches_only_its_own_attempts_files(claimed, submit, save, tmp_path):
    mine, theirs = submit(), submit()
    job, file = claimed(mine), tmp_path / "file"
    own, foreign = save(job, mine, 16), save(claimed(theirs, "theirs"), theirs, 16)
    file.write_bytes(b"weights")
    for snapshot in (own, foreign):
        store().put(snapshot.key, file)
    with job.server.download(job.lease, own.key, tmp_path) as path:
        assert path.read_bytes() == b"weights"
    for key in (foreign.key, "../secret"):
        with pytest.raises(FileNotFoundError), job.server.download(job.lease, key, tmp_path):
            pass
    upward = {"file_name": "../a.zip", "size": 0, "version": 1}
    with pytest.raises(RLCoreError, match="file_name"):
        job.connection.send("upload_piece", {"lease": job.lease, "upload": upward, "offset": 0}, b"")
    older = job.call(job.server.claim_run).snapshots[0]
    with pytest.raises(RLCoreError, match="own snapshots"):
        job.call(job.server.begin_attempt, older, {foreign.id: "It is damaged."})
    assert Snapshot.objects.count() == 2


def test_a_token_for_one_project_gets_no_job_of_another(holder, claimed, submit, save, user, project):
    run = submit()
    job = claimed(run, "gone")
    playback = playbacks.queue(save(job, run, 16).id, playbacks.PlaybackRequest(), False, user)
    job.finish_attempt(STOPPED)
    with suppress(Pending):
        probes.answer([{"experiment": {}}], 0, run.project.id)
    job.server.deregister("gone")
    limited, wanted = holder(projects=[project.name]), submit(project=project.name)
    limited.register("limited", slots=4)
    Scheduler().run_pass()
    limited.server.report_usage("limited", Usage())
    assert [delivered.job_id for delivered in limited.delivered] == [wanted.id]
    run.refresh_from_db()
    assert "limited to other projects" in run.reason
    assert "token for other projects" in Playback.objects.get().reason

    holder().register("any")
    Scheduler().run_pass()
    assert (Playback.objects.get().worker_id, Probe.objects.get().worker_id) == ("any", "any")
    lease = payloads.LeaseKey(kind="playback", job_id=playback.id, attempt=1, holder="a")
    limited.server.finish_short_job(lease, payloads.JobFailure(error="Not mine."))
    assert Playback.objects.get().state == "running"


def test_a_write_keeps_every_float_counts_once_and_brings_back_a_request_to_stop(claimed, run):
    job, values = claimed(run), [math.inf, -math.inf, 0.1 + 0.2, math.nan]
    points = payloads.PointColumns(steps=[1, 2, 3, 10**15], values=values, times=[1.5] * 4)
    lifecycle.pause(run.id, "someone")
    for _ in range(2):
        job.server.write(job.lease, 0, payloads.WriteBatch(points={"train/loss": points}))
    assert repr(series.read(run.id, "train/loss").values.tolist()) == repr(values)
    assert job.server.requested_action(job.lease) == "pause"


def test_an_upload_is_stored_only_if_whole_and_a_full_disk_is_named(claimed, run, tmp_path, monkeypatch):
    job, file = claimed(run), tmp_path / "step-1.zip"
    file.write_bytes(os.urandom(100))
    upload = payloads.Upload(file_name=file.name, size=100, version=file.stat().st_mtime_ns)
    job.connection.send("upload_piece", {"lease": job.lease, "upload": upload, "offset": 0}, b"wrong")
    with pytest.raises(OSError, match="another SHA-256"):
        job.server.upload(job.lease, file.name, file)
    assert not store().keys(f"runs/{run.id}/")

    def no_room(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patched:
        patched.setattr(FolderStore, "put", no_room)
        with pytest.raises(OSError, match="No space is left on the server"):
            job.server.upload(job.lease, file.name, file)
    job.server.upload(job.lease, file.name, file)
    assert b"".join(store().read(f"runs/{run.id}/attempt-1/step-1.zip", 0, 200)) == file.read_bytes()


def test_a_transfer_goes_on_from_where_it_broke(claimed, run, save, tmp_path, monkeypatch):
    monkeypatch.setattr("webapp.core.retry.RETRY_SECONDS", 0)
    job, file, moved = claimed(run), tmp_path / "step-1.zip", []
    file.write_bytes(content := os.urandom(2 * http.PIECE_BYTES + 5))
    transport = job.connection._http._transport
    answer, requests = transport.handler, itertools.count(1)

    def loses_every_third_reply(request):
        reply = answer(request)
        moved.append(len(request.content) + len(reply.content))
        if next(requests) % 3 == 0:
            raise httpx.ReadError("The line broke.")
        return reply

    key = save(job, run, 1).key
    transport.handler = loses_every_third_reply
    job.call(job.server.upload, key.rpartition("/")[2], file)
    assert len(content) < sum(moved) < len(content) + 1000
    moved.clear()
    with job.server.download(job.lease, key, tmp_path) as path:
        assert path.read_bytes() == content
    assert len(content) < sum(moved) < len(content) + http.PIECE_BYTES + 2000


def test_a_proxy_that_restarts_is_waited_for_and_one_that_refuses_pieces_is_named(claimed, run):
    connection = claimed(run).connection
    for status, error, cause in [
        (404, Unavailable, "404 Not Found"),
        (413, OSError, "must allow requests of"),
    ]:
        connection._http._transport.handler = lambda request, status=status: httpx.Response(status)
        with pytest.raises(error, match=cause):
            connection.send("upload_piece", {}, b"piece")


def test_another_protocol_version_is_refused_in_words(holder):
    connection = holder().connection
    connection._http.headers[http.VERSION_HEADER] = "99"
    with pytest.raises(
        WorkerRefused, match=r"version 99, and the server, .* speaks 2\. Install the server's"
    ):
        connection.send("get_settings", {})


def test_only_an_admin_makes_and_revokes_tokens(client, admin, holder, project):
    boss, mine = with_token(issue_token(admin.user, "script")), holder(projects=[project.name])
    path = f"/api/v1/workers/tokens/{mine.token.pk}"
    mine.register("mine")
    assert post(client, "/workers/tokens", {"name": "a"}).status_code == 403
    assert [client.get("/api/v1/workers/tokens").status_code, client.delete(path).status_code] == [403, 403]
    refusal = post(boss, "/workers/tokens", {"name": "a", "projects": ["typo"]})
    assert (refusal.status_code, "No project is named typo" in refusal.text) == (422, True)
    assert [token["projects"] for token in boss.get("/api/v1/workers/tokens").json()["items"]] == [
        ["walking"]
    ]
    assert boss.delete(path).status_code == 204
    with pytest.raises(Unavailable):
        mine.server.report_usage("mine", Usage())
    assert "has been revoked" in str(mine.server.refusal)
    assert not Worker.objects.exists()
