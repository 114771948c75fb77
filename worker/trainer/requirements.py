"""Installs what a user's code requires into a cached environment that lies over the worker's own packages."""

import hashlib
import json
import logging
import re
import subprocess
import sys
import sysconfig
import tomllib
import venv
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from rlcore.core import heartbeat
from rlcore.core.cache import cache_folder
from rlcore.core.errors import RLCoreError

log = logging.getLogger(__name__)

# pip's options and paths, by which a requirements file draws on other files of the code.
_DRAWS_ON_FILES = re.compile(rb"^\s*(-|\.|[\w.-]+/)|file:|\.(whl|zip|gz)\b", re.MULTILINE)


class VirtualEnvironment(NamedTuple):
    python: Path
    packages: str
    """Names what was installed, within the length of a runtime's entry."""


def environment_for(code: Path) -> VirtualEnvironment | None:
    """The environment to run the code in. None where the worker has all that the code requires."""
    if not (arguments := _pip_arguments(code)):
        return None
    folder = cache_folder("environments") / _key(code, arguments)
    paths = sysconfig.get_paths("venv", vars={"base": str(folder), "platbase": str(folder)})
    python, packages = Path(paths["scripts"], "python"), Path(paths["purelib"])
    folder.parent.mkdir(parents=True, exist_ok=True)
    with heartbeat.long_operation(), FileLock(folder.with_suffix(".lock")):
        # A kill during an install leaves a folder without this mark.
        if not (complete_mark := folder / "whole").exists():
            log.info("Installing the code's requirements into %s", folder)
            venv.create(folder, clear=True, symlinks=True)
            lines = (f"import site; site.addsitedir({site!r})\n" for site in _worker_site_folders())
            (packages / "worker.pth").write_text("".join(lines))
            _install(python, arguments, code)
            complete_mark.touch()
    names = " ".join(_installed([str(packages)]))
    if len(names) > 200:
        names = f"{names[:180]}... {hashlib.sha256(names.encode()).hexdigest()[:12]}"
    return VirtualEnvironment(python, names) if names else None


def _pip_arguments(code: Path) -> list[str]:
    if (code / "requirements.txt").is_file():
        return ["--requirement", "requirements.txt"]
    if not (project := code / "pyproject.toml").is_file():
        return []
    try:
        wanted = tomllib.loads(project.read_text("utf-8-sig")).get("project", {}).get("dependencies", [])
    except ValueError as error:
        raise RLCoreError(f"The code's pyproject.toml is not valid TOML: {error}.") from None
    return ["--", *map(str, wanted)] if wanted else []


def _key(code: Path, arguments: list[str]) -> str:
    """The cache key. A worker's upgrade changes it too, since pip leaves out what the worker had."""
    file = code / "requirements.txt"
    listed = file.read_bytes() if file.is_file() else "\n".join(arguments[1:]).encode()
    # The folder is named by the code's hash.
    source = code.name if _DRAWS_ON_FILES.search(listed) else ""
    below = [sys.version, _worker_site_folders(), _installed(_worker_site_folders()), source]
    return hashlib.sha256(json.dumps(below).encode() + listed).hexdigest()[:24]


def _worker_site_folders() -> list[str]:
    return [folder for folder in sys.path if folder.endswith(("site-packages", "dist-packages"))]


def _installed(folders: list[str]) -> list[str]:
    """The packages in these folders, by their .dist-info names, as reading each would take a second."""
    return sorted(record.stem for folder in folders for record in Path(folder).glob("*.dist-info"))


def _install(python: Path, arguments: list[str], code: Path) -> None:
    command = [str(python), "-P", "-m", "pip", "install", "--no-input", "--disable-pip-version-check"]
    with subprocess.Popen(
        [*command, *arguments],
        cwd=code,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    ) as pip:
        causes = []
        for line in pip.stdout or ():
            if not line.startswith("Requirement already satisfied"):
                print(line, end="")
            if line.lower().startswith("error:"):
                causes.append(line.partition(":")[2].strip()[:300])
    if pip.returncode:
        raise RLCoreError(f"The code's requirements cannot be installed. {' '.join(causes[-2:])}".strip())
