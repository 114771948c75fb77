"""The packages that a run's runtime names, as lines for pip."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from rlcore.training.provenance import SOURCE, installed_version

# Every run records these.
CORE = frozenset(["torch", "numpy", "gymnasium"])
# The entry for what a worker installed for a user's code. A long one is cut short with this mark.
INSTALLED, CUT_SHORT = "packages", "..."
_NOT_PACKAGES = ("device", "execution", "why_eager", "threads", "gpu", "instructions", INSTALLED)
# A runtime may come from an uploaded file, and nothing else in it may become an option or a path for pip.
_NAME = re.compile(r"[a-z0-9]+(-[a-z0-9]+)*")
_VERSION = re.compile(r"\d[\w.+!-]*", re.ASCII)
_URL = re.compile(r"([a-z]+\+)?(https?|ssh|git)://[\w.@:/%+~=#-]+", re.ASCII)


class Pin(NamedTuple):
    name: str
    version: str
    source: str | None = None
    """None for an index."""

    @property
    def requirement(self) -> str | None:
        """None if it cannot be fetched. An index may have another package under the same name."""
        if not self.source:
            return f"{self.name}=={self.version}"
        return f"{self.name} @ {self.source}" if _URL.fullmatch(self.source) else None


def pins(runtime: Mapping[str, str]) -> list[Pin]:
    """What the run imported, and what was installed for its code."""
    versions = installed_for_code(runtime) | {
        name: version for name, version in runtime.items() if name not in _NOT_PACKAGES
    }
    return [
        Pin(name, version, runtime.get(name + SOURCE))
        for name, version in sorted(versions.items())
        if _NAME.fullmatch(name) and _VERSION.fullmatch(version)
    ]


def differences(runtime: Mapping[str, str]) -> list[str]:
    """Of the packages that are installed here from the run's, in words."""
    found = []
    for name, version, source in pins(runtime):
        if (here := installed_version(name)) != version:
            found.append(f"The run had {name} {version}, and here it is {here or 'not installed'}.")
        elif source and (here := installed_version(name + SOURCE)) != source:
            found.append(f"The run had {name} from {source}, and here it is from {here or 'an index'}.")
    return found


def installed_for_code(runtime: Mapping[str, str]) -> dict[str, str]:
    listed, cut_short, _ = runtime.get(INSTALLED, "").partition(CUT_SHORT)
    records = listed.split(" ")[:-1] if cut_short else listed.split()
    return {
        re.sub(r"[-_.]+", "-", name).lower(): version
        for name, _, version in (record.rpartition("-") for record in records)
    }
