"""Gives a new virtual environment the packages that a wheel requires, and no others, from this one.

Usage: link_requirements.py WHEEL VENV. It takes seconds, where installing them again takes minutes.
"""

import os
import shutil
import sys
import sysconfig
import zipfile
from collections.abc import Iterable
from importlib import metadata
from importlib.util import cache_from_source
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name


def declared_by(wheel: Path) -> list[str]:
    (record,) = (path for path in zipfile.Path(wheel).iterdir() if path.name.endswith(".dist-info"))
    return [
        line.partition(":")[2].strip()
        for line in (record / "METADATA").read_text().partition("\n\n")[0].splitlines()
        if line.startswith("Requires-Dist:")
    ]


def required(requirements: Iterable[str], extra: str, found: set[tuple[str, str]]) -> None:
    """Adds each package that these need, directly or not, with each extra that is asked of it."""
    for requirement in map(Requirement, requirements):
        if requirement.marker and not requirement.marker.evaluate({"extra": extra}):
            continue
        name = canonicalize_name(requirement.name)
        for its_extra in ("", *requirement.extras):
            if (name, its_extra) not in found:
                found.add((name, its_extra))
                required(metadata.requires(name) or (), its_extra, found)


def link(package: str, site_packages: Path) -> None:
    distribution = metadata.distribution(package)
    root = Path(str(distribution.locate_file("")))
    # Not its programs, which name this environment's Python.
    files = {str(file) for file in distribution.files or () if file.parts[0] != ".."}
    for file in files | {cache_from_source(file) for file in files if file.endswith(".py")}:
        source, target = root / file, site_packages / file
        if source.exists() and not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                os.link(source, target)
            except OSError:
                shutil.copy2(source, target)


def main(wheel: Path, venv: Path) -> None:
    found: set[tuple[str, str]] = set()
    required(declared_by(wheel), "", found)
    site_packages = Path(sysconfig.get_path("purelib", "venv", vars={"base": str(venv)}))
    for package in {name for name, _ in found}:
        link(package, site_packages)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
