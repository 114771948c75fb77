"""Secrets and TLS options, from a variable to the real service."""

import subprocess
import sys
from contextlib import closing
from urllib.parse import quote

import pytest
from aiosmtpd.smtp import AuthResult
from django.core.exceptions import ImproperlyConfigured
from kombu.exceptions import OperationalError

from tests.rig.processes import Process, accepts, base_environment, free_port, wait_for
from tests.rig.proxy import self_signed
from tests.rig.receivers import Mailbox
from webapp.core import broker
from webapp.core.variables import Variables

SECRETS = ["$HOME", "$$x", r"\$x", " a+b%41 ", "007", "p@ss:/?#"]


@pytest.mark.parametrize("secret", SECRETS)
def test_a_secret_arrives_as_given(secret, monkeypatch):
    monkeypatch.setenv("RLDECK_SECRET", secret)
    monkeypatch.setenv("RLDECK_DATABASE_URL", f"postgres://ada:{quote(secret, safe='')}@db/rldeck")
    assert Variables().str("SECRET", "") == Variables().db_url("DATABASE_URL")["PASSWORD"] == secret


@pytest.mark.parametrize(
    "saved", [b"$ecret ", b"$ecret \n", b"$ecret \r\n", "$ecret \r\n".encode("utf-8-sig")]
)
def test_a_file_gives_its_secret_without_the_newline(saved, monkeypatch, tmp_path):
    (tmp_path / "secret").write_bytes(saved)
    monkeypatch.setenv("RLDECK_SECRET_FILE", str(tmp_path / "secret"))
    assert Variables().str("SECRET", "") == "$ecret "


def test_a_missing_variable_is_named():
    with pytest.raises(ImproperlyConfigured, match="Set RLDECK_OIDC_CLIENT_ID"):
        Variables().str("OIDC_CLIENT_ID")


@pytest.fixture
def tls_redis(tmp_path):
    _, certificate = self_signed(tmp_path)
    port = free_port()
    options = {
        "bind": "127.0.0.1",
        "port": 0,
        "tls-port": port,
        "tls-cert-file": certificate,
        "tls-key-file": tmp_path / "key.pem",
        "tls-auth-clients": "no",
    }
    command = ["redis-server", *(word for name, value in options.items() for word in (f"--{name}", value))]
    process = Process(command, base_environment(), tmp_path / "redis.log")
    wait_for(lambda: accepts("127.0.0.1", port) or not process.running, "Redis")
    yield port, certificate
    process.destroy()


def test_celery_verifies_the_certificate_of_redis(tls_redis, settings, monkeypatch):
    port, certificate = tls_redis

    def connect(host="127.0.0.1", query=""):
        settings.REDIS_URL = f"rediss://{host}:{port}/0{query}"
        with broker.celery_app() as app, app.connection_for_write() as connection:
            connection.ensure_connection(max_retries=0)

    with pytest.raises(OperationalError, match="CERTIFICATE_VERIFY_FAILED"):
        connect()
    connect(query=f"?ssl_ca_certs={certificate}")
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    connect()
    with pytest.raises(OperationalError, match="Hostname mismatch"):
        connect("localhost")


def test_mail_goes_by_starttls_with_a_password_only_to_a_trusted_server(tmp_path):
    tls, certificate = self_signed(tmp_path)
    password = "$p+ss/w@rd"

    def authenticate(server, session, envelope, mechanism, given):
        return AuthResult(success=(given.login, given.password) == (b"ada@lab", password.encode()))

    def send(**variables):
        url = f"smtp+tls://ada%40lab:{quote(password, safe='')}@127.0.0.1:{mailbox.port}"
        variables |= {"RLDECK_EMAIL_URL": url, "RLDECK_DATA": str(tmp_path / "data")}
        command = [sys.executable, "-m", "django", "sendtestemail", "--settings=webapp.settings", "bo@lab"]
        return subprocess.run(
            [*command, "--skip-checks"], env=base_environment() | variables, capture_output=True, text=True
        )

    options = {"tls_context": tls, "require_starttls": True, "auth_required": True}
    with closing(Mailbox(authenticator=authenticate, **options)) as mailbox:
        assert "CERTIFICATE_VERIFY_FAILED" in send().stderr
        assert send(SSL_CERT_FILE=str(certificate)).stderr == ""
        assert [mail["To"] for mail in mailbox.got] == ["bo@lab"]
