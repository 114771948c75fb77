"""Zips a folder of user code without what git ignores, and records its commit and uncommitted diff."""

import logging
import os
import shutil
import subprocess
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from rlcore.core.errors import spec_error
from webapp.code import archive

log = logging.getLogger("rldeck")

MAX_DIFF_CHARACTERS = 1_000_000


def pack(folder: Path, target: IO[bytes], limit: int) -> dict[str, str]:
    """Writes the zip to `target`. Returns the `commit` and `diff`, if the folder is in a git repository."""
    if not folder.is_dir():
        raise spec_error("code", f"{folder} is not a folder.")
    folder, sizes = folder.resolve(), {}
    for path in _files(folder):
        name = path.relative_to(folder).as_posix()
        if path.is_file() and path.resolve().is_relative_to(folder):
            sizes[name] = path.stat().st_size
        elif path.is_symlink():
            log.warning("%s is left out: it is a symlink to a folder, or to a file outside this one.", name)
        if len(sizes) > archive.MAX_FILES:
            break
    archive.check_extent(sizes, limit)
    with zipfile.ZipFile(
        target, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
    ) as zipped:
        for name in sizes:
            try:
                zipped.write(folder / name, name)
            except UnicodeError:
                raise spec_error("code", f"The name {name!r} is not valid Unicode. Rename it.") from None
    return _git_state(folder)


def _files(folder: Path) -> Iterator[Path]:
    if not _in_git(folder):
        yield from _walk(folder)
        return
    listed = _git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard") or b""
    paths = [folder / name for name in dict.fromkeys(map(os.fsdecode, listed.split(b"\0"))) if name]
    virtualenvs = {path.parent for path in paths if path.name == archive.VIRTUAL_ENVIRONMENT} - {folder}
    for path in paths:
        if archive.NEVER_SENT.isdisjoint(path.relative_to(folder).parts) and virtualenvs.isdisjoint(
            path.parents
        ):
            # git lists a submodule by its folder.
            yield from _files(path) if (path / ".git").exists() and not path.is_symlink() else [path]


def _walk(root: Path) -> Iterator[Path]:
    ignores = archive.Ignores()
    for parent, folders, files in os.walk(root):
        relative = PurePosixPath(Path(parent).relative_to(root))
        if ".gitignore" in files:
            ignores.read(relative, Path(parent, ".gitignore").read_bytes())
        folders[:] = [
            name
            for name in folders
            if not (
                ignores.hides(relative / name, True)
                or Path(parent, name, archive.VIRTUAL_ENVIRONMENT).exists()
            )
        ]
        symlinks = [name for name in folders if Path(parent, name).is_symlink()]
        yield from (
            Path(parent, name) for name in [*files, *symlinks] if not ignores.hides(relative / name, False)
        )


def _in_git(folder: Path) -> bool:
    """Whether the folder is in a repository that does not ignore it, as a dotfiles repository would."""
    prefix = _git(folder, "rev-parse", "--show-prefix")
    return prefix is not None and not (prefix.strip() and _git(folder, "check-ignore", "."))


def _git_state(folder: Path) -> dict[str, str]:
    if not (_in_git(folder) and (commit := _git(folder, "rev-parse", "--verify", "HEAD"))):
        return {}
    changed = (
        _git(folder, "diff", "--no-color", "--no-ext-diff", "--no-textconv", "--relative", "HEAD") or b""
    )
    untracked = _git(folder, "ls-files", "--others", "--exclude-standard", "--directory") or b""
    diff = (b"".join(b"Untracked: " + name for name in untracked.splitlines(True)) + changed).decode(
        errors="replace"
    )
    if len(diff) > MAX_DIFF_CHARACTERS:
        diff = f"{diff[:MAX_DIFF_CHARACTERS]}\n[The diff is truncated. The files themselves are complete.]\n"
    return {"commit": commit.decode().strip(), "diff": diff}


def _git(folder: Path, *arguments: str) -> bytes | None:
    if not shutil.which("git"):
        return None
    result = subprocess.run(["git", *arguments], cwd=folder, capture_output=True)
    return None if result.returncode else result.stdout
