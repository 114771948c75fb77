from contextlib import closing

import pytest

from rldeck.connection import Connection
from webapp.core.datafolder import DataFolder


def test_the_file_of_certificates_is_read_only_for_https(tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing"))
    with closing(Connection(DataFolder(tmp_path), "http://127.0.0.1:8000", "token")) as plain:
        assert plain.url == "http://127.0.0.1:8000"
    with pytest.raises(FileNotFoundError):
        Connection(DataFolder(tmp_path), "https://127.0.0.1:8000", "token")
