"""Backups, the doctor, Prometheus' metrics and notifications, on a running install."""

import gzip
import json
import shutil
import subprocess
from contextlib import closing
from functools import partial

import httpx
import pytest
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families

from tests.rig.browsing import serious_violations, until
from tests.rig.processes import base_environment, wait_for
from tests.rig.receivers import Hooks
from tests.rig.stack import Stack
from tests.training import tiny_spec


def rldeck(environment, *arguments, status=0):
    result = subprocess.run(["rldeck", *map(str, arguments)], env=environment, capture_output=True, text=True)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr


def rows(backup):
    """But for the tables that a backup and a restore add to."""
    files = (
        path
        for path in (backup / "tables").iterdir()
        if not path.name.startswith(("audit.AuditEntry", "accounts.Token"))
    )
    return {
        path.name: list(map(json.loads, gzip.decompress(path.read_bytes()).splitlines())) for path in files
    }


@pytest.mark.slow
def test_a_live_backup_moves_to_another_install_where_its_runs_go_on_exactly(
    stack, api, hold, tmp_path, request
):
    """With --cluster, that is from PostgreSQL and S3 to SQLite and a folder, and from there back."""
    ended, paused, running = (
        api.submit(tiny_spec()),
        api.submit(hold.spec(steps=2000)),
        api.submit(hold.spec(steps=2000)),
    )
    for run_id in (paused, running):
        api.wait(run_id, "running", step=1000)
        wait_for(partial(api.snapshots, run_id), "a snapshot")
    api.post(f"/runs/{paused}/pause")
    api.wait(paused, "paused")
    live, again, between = tmp_path / "live", tmp_path / "again", ("--data", tmp_path / "between")
    rldeck(stack.environment("web"), "backup", live)
    assert api.run(running)["attempt"] == 1
    hold.release()
    reference = api.outcome(running)

    damaged = shutil.copytree(live, tmp_path / "damaged")
    (file := next(damaged.glob("files/runs/*/*/*"))).write_bytes(b"less")
    assert f"{file.name} is damaged" in rldeck(base_environment(), "restore", damaged, *between, status=1)
    rldeck(base_environment(), "restore", live, *between)
    assert "not empty" in rldeck(base_environment(), "restore", live, *between, status=1)
    rldeck(base_environment(), "backup", again, *between)
    assert rows(again) == rows(live)

    with closing(Stack(request.config.getoption("--cluster"), backup=again)) as moved:
        moved.start_worker("new", 2)
        moved.api.http.headers["Authorization"] = f"Bearer {api.token}"
        moved.api.post(f"/runs/{paused}/resume")
        assert moved.api.outcome(paused) == moved.api.outcome(running) == reference
        assert moved.api.run(running)["resume"] == "exact"
        assert (
            moved.api.outcome(ended) == moved.api.outcome(moved.api.submit(tiny_spec())) == api.outcome(ended)
        )


def test_the_doctor_and_prometheus_see_a_fleet_that_takes_no_runs(stack, api):
    def scrape():
        text = api.http.get(f"{stack.url}/metrics").raise_for_status().text
        samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
        return {(sample.name, *sample.labels.values()): sample.value for sample in samples}

    assert scrape()["rldeck_slots",] == 2
    stack.drain("main")
    api.submit_seeds(tiny_spec(seeds=[0, 1]))
    now = scrape()
    assert (now["rldeck_runs", "queued"], now["rldeck_slots",], now["rldeck_workers", "draining"]) == (
        2,
        0,
        1,
    )
    assert now["rldeck_scheduler_up",] == now["rldeck_redis_up",] == 1
    assert now["rldeck_request_seconds_count", "/api/v1/experiments", "2xx"] >= 1
    findings = json.loads(rldeck(stack.environment("web"), "doctor", "--json", status=1))
    assert {finding["part"] for finding in findings} >= {"database", "redis", "storage", "files", "plugins"}
    assert [finding["message"] for finding in findings if finding["verdict"] == "broken"] == [
        "None takes runs. Start one: rldeck worker"
    ]


@pytest.mark.cluster
def test_djangos_checks_for_deployment_are_clean(stack):
    public = stack.environment("web") | {"RLDECK_PUBLIC_URL": "https://rldeck.example.org"}
    assert "no issues (0 silenced)" in rldeck(
        public, "manage", "check", "--deploy", "--fail-level", "WARNING"
    )


@pytest.mark.local
def test_an_anonymous_user_cannot_begin_a_large_upload(stack):
    # With no length, as a stream of any size would come.
    reply = httpx.post(f"{stack.url}/snapshots", content=iter([b"a"]), trust_env=False)
    assert (reply.status_code, reply.json()["detail"][:18]) == (401, "Send a valid token")


@pytest.mark.local
def test_a_lab_invites_a_viewer_shares_a_link_and_hears_of_a_failure(page, stack, api):
    def secret():
        return page.locator("#secret").inner_text()

    with closing(Hooks()) as hooks:
        page.goto(stack.url)
        page.locator(".who summary").click()
        page.get_by_role("link", name="Lab", exact=True).click()
        page.get_by_label("An address that webhooks may begin with").fill(hooks.url)
        page.get_by_role("button", name="Allow").click()
        expect(page.get_by_role("row", name=hooks.url)).to_be_visible()
        assert not serious_violations(page)
        page.locator(".who summary").click()
        page.locator(".who").get_by_role("link", name="Projects").click()
        page.get_by_label("Name of a new project").fill("hopping")
        page.get_by_role("button", name="Make a project").click()
        page.get_by_label("The webhook's URL").fill(f"{hooks.url}/200")
        page.get_by_role("button", name="Add a webhook").click()
        expect(page.locator("#secret")).to_contain_text("whsec_")
        faulty = tiny_spec(
            env="Faulty-v0", env_args={"fault": "3e38", "at": 20}, project="hopping", name="hop"
        )
        run_id = api.submit(faulty)
        expect(page.locator("#webhooks")).to_contain_text("Delivered")
        ((_, _, body),) = hooks.got
    payload = json.loads(body)
    assert payload["text"].startswith("hop has ended: 1 failed\nseed 0: The weights turned NaN")

    page.get_by_label("Role of the invited").select_option("viewer")
    page.get_by_role("button", name="Make an invitation").click()
    expect(page.locator("#secret")).to_contain_text("/invitation/")
    invitation = secret()
    assert not serious_violations(page)
    page.goto(payload["url"])
    page.get_by_role("button", name="Share").click()
    page.get_by_role("button", name="Make a link").click()
    link = secret()

    # The open page keeps itself up to date, and would be refused without its cookies.
    page.goto("about:blank")
    page.context.clear_cookies()
    assert "script-src 'self';" in page.goto(link).headers["content-security-policy"]
    until(page, "document.querySelector('#curves .plot')?.data?.length")
    page.goto(invitation)
    for label, typed in {
        "Name": "ada",
        "Password": "a long phrase",
        "Password confirmation": "a long phrase",
    }.items():
        page.get_by_label(label, exact=True).fill(typed)
    assert not serious_violations(page)
    page.get_by_role("button", name="Make my account").click()
    page.get_by_role("link", name="Workspace").wait_for()
    page.goto(f"{stack.url}/runs")
    expect(page.locator("#all-states")).to_have_text("all 1")
    page.goto(f"{stack.url}/runs/{run_id}")
    expect(page.get_by_role("button", name="Export")).to_be_visible()
    expect(page.get_by_role("button", name="Resume")).to_be_hidden()
