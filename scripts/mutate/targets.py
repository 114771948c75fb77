"""Reads what to mutate from targets.toml, and the known equivalent mutants from equivalent.toml."""

import fnmatch
import re
import tomllib
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
ROOT = HERE.parents[1]


class MutationTarget(NamedTuple):
    functions: dict[str, list[str]]
    """For each pattern of files, the patterns of the names of the functions and methods to mutate."""
    tests: list[str]

    def files(self) -> dict[Path, list[str]]:
        """The name patterns of each file. One that matches nothing, as after a rename, is an error."""
        patterns: dict[Path, list[str]] = {}
        for glob, names in self.functions.items():
            paths = sorted(ROOT.glob(glob))
            defined = re.findall(r"\bdef (\w+)", "".join(path.read_text() for path in paths))
            if unmatched := [name for name in names if not fnmatch.filter(defined, name)]:
                raise SystemExit(f"targets.toml: no function in {glob} matches {', '.join(unmatched)}.")
            for path in paths:
                patterns.setdefault(path.relative_to(ROOT), []).extend(names)
        return patterns


def matches(name: str, patterns: list[str]) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


def load_targets() -> dict[str, MutationTarget]:
    tables = tomllib.loads((HERE / "targets.toml").read_text())
    return {name: MutationTarget(**table) for name, table in tables.items()}


def load_equivalents() -> set[tuple[str, str]]:
    """The function and the change of each mutant that behaves as the original does."""
    tables = tomllib.loads((HERE / "equivalent.toml").read_text())
    return {
        (function, change)
        for function, entries in tables.items()
        for entry in entries
        for change in entry["changes"]
    }
