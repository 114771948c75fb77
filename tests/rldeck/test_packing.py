import io
import subprocess
import zipfile

import pytest

from rlcore.core.errors import SpecError
from rldeck.packing import pack

INCLUDED = {"train.py", ".gitignore", "pkg/.gitignore", "pkg/keep.log", "pkg/same.py"}
EXCLUDED = ["run.log", "out/a.py", "pkg/b.tmp", "pkg/__pycache__/c.pyc", "env/pyvenv.cfg", "env/lib/d.py"]


def packed(folder, limit=2**20):
    target = io.BytesIO()
    pack(folder, target, limit)
    return set(zipfile.ZipFile(target).namelist())


@pytest.mark.parametrize("repository", [None, "project", "."])
def test_gitignored_files_are_excluded_with_or_without_git(tmp_path, repository, caplog):
    folder = tmp_path / "project"
    for name in ["train.py", "pkg/keep.log", *EXCLUDED]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("x")
    (folder / ".gitignore").write_bytes(b"\xef\xbb\xbf*.log\r\n# results\r\n/out/\r\n")
    (folder / "pkg/.gitignore").write_text("!keep.log\n*.tmp")
    (tmp_path / "secret").write_text("x")
    (folder / "outside").symlink_to(tmp_path / "secret")
    (folder / "pkg/same.py").symlink_to("../train.py")
    if repository:
        subprocess.run(["git", "init", "--quiet"], cwd=tmp_path / repository, check=True)
    assert packed(folder) == INCLUDED
    assert "outside is left out" in caplog.text


def test_a_folder_that_a_repository_above_ignores_is_still_packed(tmp_path):
    subprocess.run(["git", "init", "--quiet"], cwd=tmp_path, check=True)
    (tmp_path / ".gitignore").write_text("*")
    (tmp_path / "project").mkdir()
    (tmp_path / "project/train.py").write_text("x")
    assert packed(tmp_path / "project") == {"train.py"}


def test_a_folder_over_the_size_limit_is_refused_with_its_largest_files_named(tmp_path):
    (tmp_path / "replay.npz").write_bytes(bytes(2**21))
    with pytest.raises(SpecError, match=r"over the limit of 1 MiB.*replay.npz \(2.0 MiB\)"):
        packed(tmp_path)
