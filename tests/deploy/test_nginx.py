"""The site behind the nginx configuration of the docs, with TLS, at the root and under a path."""

import os
import re
import ssl
from contextlib import closing
from urllib.parse import urldefrag, urlsplit

import httpx
import pytest
from playwright.sync_api import expect

from rldeck import Client
from tests.rig.browsing import launch_watch_pause_and_download
from tests.rig.chromium import watched_page
from tests.rig.processes import ROOT, Process, accepts, base_environment, free_port, wait_for
from tests.rig.proxy import self_signed
from tests.rig.stack import SHORT_TIMEOUTS, Stack
from tests.training import tiny_spec

pytestmark = pytest.mark.deploy


def start_nginx(folder, port, prefix, upstream):
    (documented,) = re.findall(r"```nginx\n(.*?)```", (ROOT / "docs/guides/deploy.md").read_text(), re.DOTALL)
    location = documented.replace("http://127.0.0.1:8000", upstream).replace(
        "location /", f"location {prefix}/"
    )
    spools = "".join(
        f"{kind}_temp_path {folder}/{kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (folder / "nginx.conf").write_text(f"""
daemon off; master_process off; pid {folder}/nginx.pid; events {{}}
http {{
    access_log off; {spools}
    server {{
        listen 127.0.0.1:{port} ssl;
        ssl_certificate {folder}/certificate.pem; ssl_certificate_key {folder}/key.pem;
        {location}
    }}
}}""")
    command = ["nginx", "-e", "stderr", "-c", folder / "nginx.conf"]
    nginx = Process(command, base_environment(), folder / "nginx.log")
    wait_for(lambda: accepts("127.0.0.1", port), "nginx")
    return nginx


# The second is also the path of one of our own pages.
@pytest.fixture(scope="module", params=["", "/lab"])
def site(request):
    port = free_port()
    public_url = f"https://127.0.0.1:{port}{request.param}"
    with closing(Stack(variables=SHORT_TIMEOUTS | {"RLDECK_PUBLIC_URL": public_url})) as stack:
        _, stack.certificate = self_signed(stack.folder)
        nginx = start_nginx(stack.folder, port, request.param, stack.url)
        stack.public_url = public_url
        stack.start_http_worker("main", 1, url=public_url, SSL_CERT_FILE=str(stack.certificate))
        yield stack
        nginx.destroy()


@pytest.fixture
def page(site, browser):
    with browser.new_context(ignore_https_errors=True) as context, watched_page(context) as page:
        context.set_default_timeout(120_000)
        page.goto(site.manage("signin"))
        yield page


@pytest.fixture
def api(site):
    tls = ssl.create_default_context(cafile=site.certificate)
    headers = {"Authorization": f"Bearer {site.api.token}"}
    with httpx.Client(
        base_url=site.public_url, headers=headers, verify=tls, trust_env=False, timeout=120
    ) as api:
        yield api


def test_launch_watch_pause_and_download_in_the_browser(site, page):
    launch_watch_pause_and_download(page, site.api)


def test_every_kind_of_page_opens_and_names_only_public_addresses(site, page, tmp_path):
    site.api.wait(site.api.submit_seeds(tiny_spec(seeds=[0, 1]))[-1])
    (tmp_path / "progress.csv").write_text("time/total_timesteps,rollout/ep_rew_mean\n1,2\n")
    page.goto(f"{site.public_url}/import")
    page.locator("#files").set_input_files(tmp_path / "progress.csv")
    page.get_by_role("button", name="Import").click()
    page.locator("#imported a").click()
    expect(page.locator("#status .state")).to_be_visible()

    waiting, kinds = [page.url], set()
    while waiting:
        page.goto(waiting.pop())
        urls = page.evaluate("""[...document.querySelectorAll("a[href], form[action]")].map(
            (node) => new URL(node.getAttribute("href") ?? node.getAttribute("action"), location).href)""")
        printed = re.findall(r"https?://127\.0\.0\.1\S+", page.locator("body").text_content())
        for url in urls + printed:
            assert url.startswith(site.public_url), page.url
        for url in page.evaluate("[...document.querySelectorAll('a[href]')].map((link) => link.href)"):
            kind = re.sub(r"/\w{12,}", "/ID", urlsplit(url).path)
            if kind not in kinds:
                kinds.add(kind)
                reply = page.request.get(url := urldefrag(url).url)
                assert reply.ok, url
                if (
                    "text/html" in reply.headers["content-type"]
                    and "content-disposition" not in reply.headers
                ):
                    waiting.append(url)
    assert len(kinds) > 20


def test_a_token_opens_the_api_and_not_the_account(site, api, monkeypatch):
    assert api.get("/api/v1/nothing").json()["status"] == 404
    assert api.get("/account").status_code != 200
    monkeypatch.setenv("SSL_CERT_FILE", str(site.certificate))
    for url in (site.public_url, site.url):
        with Client(url, site.api.token) as deck:
            assert [worker.name for worker in deck.workers()] == ["main"]


def test_a_large_upload_reaches_the_server_whole(api, tmp_path):
    (tmp_path / "large.zip").write_bytes(os.urandom(2**20) * 300)
    with (tmp_path / "large.zip").open("rb") as file:
        reply = api.post("/api/v1/snapshots", files={"file": file})
    # Its content is refused, which neither nginx nor the limit on other bodies would have let happen.
    assert (reply.status_code, "zip" in reply.json()["detail"].lower()) == (422, True)
