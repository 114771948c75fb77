"""A reverse proxy in front of the rig's web server, which can end TLS and break chosen requests."""

import contextlib
import http.client
import ssl
import threading
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

Fault = Literal["cut", "lose reply", "damage request", "damage reply"]


class FaultyProxy:
    """`choose_fault` is given each call's name and its body's size. It also serves as a forward proxy."""

    def __init__(self, upstream: str, tls: ssl.SSLContext | None = None) -> None:
        self.choose_fault: Callable[[str, int], Fault | None] = lambda call, size: None
        self.upstream = urlsplit(upstream).netloc
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        vars(self._server)["proxy"] = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        # Either end may be killed at any moment.
        with contextlib.suppress(OSError, http.client.HTTPException):
            super().handle()

    def do_POST(self) -> None:
        proxy: FaultyProxy = vars(self.server)["proxy"]
        path, size = urlsplit(self.path).path, int(self.headers["Content-Length"])
        call = path.rpartition("/")[2]
        fault = proxy.choose_fault(call, size)
        body = self.rfile.read(size // 2 if fault == "cut" else size)
        self.close_connection = fault in ("cut", "lose reply")
        with contextlib.closing(http.client.HTTPConnection(proxy.upstream)) as upstream:
            upstream.request(
                "POST", path, _damaged(body) if fault == "damage request" else body, dict(self.headers)
            )
            if fault == "cut":
                return
            reply = upstream.getresponse()
            content = reply.read()
        if fault == "lose reply":
            return
        self.send_response_only(reply.status)
        for name, value in reply.getheaders():
            if name.lower() not in ("transfer-encoding", "content-length"):
                self.send_header(name, value)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(_damaged(content) if fault == "damage reply" else content)

    def log_message(self, *_: Any) -> None:
        pass


def self_signed(folder: Path) -> tuple[ssl.SSLContext, Path]:
    """A server's TLS context for 127.0.0.1, and the certificate that a client must trust."""
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=rig")
    now, day = datetime.now(UTC), timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(
            name, name, key.public_key(), x509.random_serial_number(), now - day, now + day
        )
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), critical=False)
        .sign(key, SHA256())
    )
    public, private = folder / "certificate.pem", folder / "key.pem"
    public.write_bytes(certificate.public_bytes(Encoding.PEM))
    private.write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(public, private)
    return context, public


def _damaged(data: bytes) -> bytes:
    return data[:-1] + bytes([data[-1] ^ 1])
