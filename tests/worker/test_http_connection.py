import gc
import threading
import tracemalloc
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from webapp.worker_interface import http
from worker.http_connection import HttpConnection


class Echo(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        for name in ("Content-Length", http.VERSION_HEADER, http.SHA256_HEADER):
            self.send_header(name, self.headers[name])
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def connection():
    with HTTPServer(("127.0.0.1", 0), Echo) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with closing(HttpConnection(f"http://127.0.0.1:{server.server_port}", "token")) as connection:
            yield connection
        server.shutdown()


def test_pieces_are_freed_without_the_garbage_collector(connection):
    size = 2**20
    gc.disable()
    tracemalloc.start()
    try:
        for _ in range(20):
            assert len(connection.send("echo", {}, bytes(size))) == size
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()
    assert held < 5 * size
