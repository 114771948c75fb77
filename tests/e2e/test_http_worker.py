"""`rldeck worker --url`, which has only a token and reaches the server through a proxy that breaks."""

import signal
from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.rig.api import Listener
from tests.rig.browsing import serious_violations
from tests.rig.processes import ROOT, wait_for
from tests.rig.proxy import FaultyProxy, self_signed
from webapp.core import release
from webapp.core.ids import new_id
from webapp.worker_interface.payloads import ServerSettings
from worker.http_connection import HttpConnection, WorkerRefused


@pytest.mark.slow
def test_through_broken_requests_and_a_warning_signal_a_run_equals_an_uninterrupted_one(
    stack, api, deck, hold, uninterrupted
):
    reference = uninterrupted(hold.spec())
    stack.drain("main")
    faults = {
        "register": ["lose reply"],
        "claim_run": ["lose reply"],
        "begin_attempt": ["lose reply"],
        "write": ["cut", "lose reply", "damage request"],
        "upload_piece": ["cut", "damage request", "lose reply"],
        "finish_upload": ["lose reply"],
        "finish_attempt": ["lose reply"],
        "download_piece": ["damage reply", "lose reply"],
    }
    with closing(FaultyProxy(stack.url)) as proxy:
        proxy.choose_fault = lambda call, size: faults[call].pop(0) if size and faults.get(call) else None
        run_id = api.submit(hold.spec())
        listener = Listener(api, run_id)
        # Only the proxy can reach a host of this name.
        worker = stack.start_http_worker(
            "node", 1, url="http://rldeck.invalid", http_proxy=proxy.url, no_proxy=""
        )
        api.wait(run_id, "running", step=1000)
        assert worker.end(signal.SIGUSR1) == 0
        assert api.wait(run_id, "queued")["step"] == api.snapshots(run_id)[-1]["step"]
        hold.release()
        worker.start()
        assert api.outcome(run_id) == reference
        assert listener.curves() == reference.curves
        assert api.run(run_id)["resume"] == "exact"
        assert not any(faults.values())

        own = {
            "algorithm": "reinforce:Reinforce",
            "env": "maze:Maze",
            "steps": 100,
            "params": {"n_steps": 100},
        }
        own |= {"env_args": {"max_episode_steps": 30}, "evaluation": {"every": 0, "episodes": 1}}
        (run,) = deck.wait(deck.submit(own, code=ROOT / "examples/own_code"))
        deck.record(deck.snapshots(run)[-1], dataset := f"d{new_id()}", 2)
        assert deck.datasets.get(dataset).episodes == 2

        token = api.get("/workers/tokens")["items"][-1]
        api.http.delete(f"/workers/tokens/{token['id']}").raise_for_status()
        wait_for(lambda: not worker.running, "the worker to exit")
    assert (worker.popen.returncode, "it has been revoked" in worker.log.read_text()) == (1, True)


@pytest.mark.local
def test_a_token_from_the_workers_page_works_over_https_with_a_custom_ca(page, stack, tmp_path, monkeypatch):
    page.goto(f"{stack.url}/workers")
    page.get_by_label("Name of the worker token").fill(name := f"<b>{new_id()}")
    page.get_by_role("button", name="Make a worker token").click()
    expect(page.get_by_role("alert")).to_contain_text("rlw_")
    (secret,) = [word for word in page.get_by_role("alert").inner_text().split() if word.startswith("rlw_")]
    assert not serious_violations(page)

    def release_at(url):
        with closing(HttpConnection(url, secret)) as connection:
            return connection.call("get_settings", {}, ServerSettings).release

    tls, certificate = self_signed(tmp_path)
    with closing(FaultyProxy(stack.url, tls)) as proxy:
        with pytest.raises(WorkerRefused, match="set SSL_CERT_FILE"):
            release_at(proxy.url)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert release_at(proxy.url) == release.name()
        with pytest.raises(WorkerRefused, match="is no rldeck server"):
            release_at(f"{proxy.url}/api/v1")
        page.once("dialog", lambda dialog: dialog.accept())
        page.get_by_role("row", name=name).get_by_role("button", name="Revoke").click()
        expect(page.get_by_role("row", name=name)).to_have_count(0)
        with pytest.raises(WorkerRefused, match="has been revoked"):
            release_at(proxy.url)
