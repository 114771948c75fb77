"""Zips a working folder as git sees it, and notes the commit and the changes that it stands on."""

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
    """Gives `commit` and `diff`, where there is one."""
    if not folder.is_dir():
        raise spec_error("code", f"{folder} is no folder.")
    folder, sizes = folder.resolve(), {}
    for path in _files(folder):
        name = path.relative_to(folder).as_posix()
        if path.is_file() and path.resolve().is_relative_to(folder):
            sizes[name] = path.stat().st_size
        elif path.is_symlink():
            log.warning("%s is left out: it is a link to a folder, or out of this one.", name)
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
    return _origin(folder)


def _files(folder: Path) -> Iterator[Path]:
    if not _in_git(folder):
        yield from _walk(folder)
        return
    listed = _git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard") or b""
    paths = [folder / name for name in dict.fromkeys(map(os.fsdecode, listed.split(b"\0"))) if name]
    environments = {path.parent for path in paths if path.name == archive.VIRTUAL_ENVIRONMENT} - {folder}
    for path in paths:
        if archive.NEVER_SENT.isdisjoint(path.relative_to(folder).parts) and environments.isdisjoint(
            path.parents
        ):
            # git lists a submodule by its folder.
            yield from _files(path) if (path / ".git").exists() and not path.is_symlink() else [path]


def _walk(top: Path) -> Iterator[Path]:
    ignores = archive.Ignores()
    for here, folders, files in os.walk(top):
        inside = PurePosixPath(Path(here).relative_to(top))
        if ".gitignore" in files:
            ignores.read(inside, Path(here, ".gitignore").read_bytes())
        folders[:] = [
            name
            for name in folders
            if not (
                ignores.hides(inside / name, True) or Path(here, name, archive.VIRTUAL_ENVIRONMENT).exists()
            )
        ]
        links = [name for name in folders if Path(here, name).is_symlink()]
        yield from (Path(here, name) for name in [*files, *links] if not ignores.hides(inside / name, False))


def _in_git(folder: Path) -> bool:
    """Not if a repository further up, such as one of a home folder, ignores all of it."""
    prefix = _git(folder, "rev-parse", "--show-prefix")
    return prefix is not None and not (prefix.strip() and _git(folder, "check-ignore", "."))


def _origin(folder: Path) -> dict[str, str]:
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
        diff = f"{diff[:MAX_DIFF_CHARACTERS]}\n[The rest is cut. The files themselves are whole.]\n"
    return {"commit": commit.decode().strip(), "diff": diff}


def _git(folder: Path, *arguments: str) -> bytes | None:
    if not shutil.which("git"):
        return None
    done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True)
    return None if done.returncode else done.stdout
