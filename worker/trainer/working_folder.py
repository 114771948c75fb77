"""Lists what is in a script's working folder. It follows no link, and enters no cache."""

import os
import stat
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

CACHES = frozenset(
    {"__pycache__", ".cache", ".git", ".ipynb_checkpoints", ".mypy_cache", ".pytest_cache", ".ruff_cache"}
    | {".nv", ".triton", "node_modules"}
)
# Files by which a folder says that it is a cache or a virtual environment.
CACHE_MARKS = frozenset({"CACHEDIR.TAG", "pyvenv.cfg"})
IS_CACHE = "It is a cache."


class Version(NamedTuple):
    """It changes whenever the file does."""

    modified_ns: int
    size: int

    @classmethod
    def of(cls, status: os.stat_result) -> "Version":
        return cls(status.st_mtime_ns, status.st_size)


class Listing(NamedTuple):
    files: dict[str, Version]
    others: dict[str, str]
    """Why each is no file to keep. A folder's path ends in a slash."""


def scan(root: Path) -> Listing:
    listing, pending = Listing({}, {}), [""]
    while pending:
        folder = pending.pop()
        try:
            entries = list(os.scandir(root / folder))
        except FileNotFoundError:
            continue
        except OSError as error:
            listing.others[folder] = f"It cannot be read: {error.strerror}."
            continue
        if folder and any(entry.name in CACHE_MARKS for entry in entries):
            listing.others[folder] = IS_CACHE
            continue
        for entry in entries:
            # The script may delete it meanwhile.
            with suppress(FileNotFoundError):
                status, path = entry.stat(follow_symlinks=False), folder + entry.name
                if stat.S_ISREG(status.st_mode):
                    listing.files[path] = Version.of(status)
                elif not stat.S_ISDIR(status.st_mode):
                    listing.others[path] = "It is a link." if entry.is_symlink() else "It is no plain file."
                elif entry.name in CACHES or entry.name.endswith(".egg-info"):
                    listing.others[f"{path}/"] = IS_CACHE
                else:
                    pending.append(f"{path}/")
    return listing
