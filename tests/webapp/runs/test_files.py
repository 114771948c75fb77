"""A run's files: who gets them, how they are served, and that they go where the run goes."""

import io
import zipfile

import pytest

from webapp.cleanup.files import delete_pending
from webapp.core.storage import store
from webapp.operations import backup
from webapp.projects.models import Role

pytestmark = pytest.mark.filterwarnings("ignore:StreamingHttpResponse must consume")


@pytest.fixture
def tracked(reported, project):
    return reported({"a": [1]}, project=project.name)


@pytest.fixture
def url(tracked):
    return f"/api/v1/runs/{tracked.id}/files"


@pytest.fixture
def put(client, url):
    return lambda path, content=b"weights": client.put(f"{url}/{path}", content, "application/octet-stream")


def test_a_file_is_listed_replaced_and_downloaded_alone_or_in_a_zip(client, url, put):
    for path, content in [("models/中 a.pt", b"old"), ("models/中 a.pt", b"new"), ("empty", b"")]:
        assert put(path, content).status_code == 200
    delete_pending()
    assert [(file["path"], file["size"]) for file in client.get(url).json()["items"]] == [
        ("empty", 0),
        ("models/中 a.pt", 3),
    ]
    assert b"".join(client.get(f"{url}/models/中 a.pt")) == b"new"
    archive = zipfile.ZipFile(io.BytesIO(b"".join(client.get(f"{url}.zip"))))
    assert {name: archive.read(name) for name in archive.namelist()} == {
        "empty": b"",
        "models/中 a.pt": b"new",
    }


@pytest.mark.parametrize("name", ["report.html", "plot.svg", "page.xhtml", "disguised.png"])
def test_no_file_can_run_in_our_origin(client, url, put, name):
    put(name, b"<svg xmlns='http://www.w3.org/2000/svg'><script>alert(1)</script></svg>")
    headers = client.get(f"{url}/{name}").headers
    assert headers["Content-Type"] == ("image/png" if name.endswith("png") else "application/octet-stream")
    assert headers["Content-Disposition"].startswith("attachment")
    assert headers["Content-Security-Policy"] == "sandbox; default-src 'none'"
    assert headers["X-Content-Type-Options"] == "nosniff"


@pytest.mark.parametrize("path", ["../up", "a//b", "a%5Cb", "a%00b", "x" * 2000])
def test_a_path_that_could_leave_a_folder_is_refused(put, tracked, path):
    assert (put(path).status_code // 100, tracked.files.count()) == (4, 0)


def test_a_file_beyond_the_limit_is_refused_and_named(client, signed_in, url, put, tracked, settings):
    settings.MAX_FILES_BYTES = 10
    assert (put("first").status_code, "was not kept" in put("second").json()["detail"]) == (200, True)
    assert [file["path"] for file in client.get(url).json()["left_out"]] == ["second"]
    assert "second" in signed_in.get(f"/runs/{tracked.id}").text


def test_a_viewer_reads_files_and_a_stranger_finds_none(person, project, url, put):
    put("model.pt")
    viewer, stranger = person("viewer", project, Role.VIEWER), person("stranger")
    for path in (url, f"{url}.zip", f"{url}/model.pt"):
        assert (viewer.get(path).status_code, stranger.get(path).status_code) == (200, 404)
    assert viewer.put(f"{url}/model.pt", b"other", "application/octet-stream").status_code == 403


@pytest.mark.django_db(transaction=True)
def test_files_follow_their_run_into_a_backup_the_trash_and_out_of_existence(
    client, url, put, tracked, tmp_path
):
    put("model.pt")
    key, run_url = tracked.files.get().key, url.removesuffix("/files")
    client.delete(run_url)
    delete_pending()
    assert client.get(f"{url}/model.pt").status_code == 404
    backup.back_up(tmp_path / "backup")
    assert (tmp_path / "backup/files" / key).read_bytes() == b"weights"
    client.post(f"{run_url}/restore")
    assert b"".join(client.get(f"{url}/model.pt")) == b"weights"
    client.delete(run_url)
    client.delete(f"/api/v1/trash/{tracked.id}")
    delete_pending()
    with pytest.raises(FileNotFoundError):
        store().size(key)
