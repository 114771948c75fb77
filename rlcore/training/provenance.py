"""The packages' versions and sources, and the own code's hash, that a run's environment and algorithm use.

It follows import statements and packages' requirements. What else the process has loaded does not count.
"""

import ast
import hashlib
import json
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib import metadata
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import resolve_name, spec_from_file_location
from pathlib import Path
from urllib.parse import urlsplit

from rlcore.core.own_modules import is_own_file

OWN_CODE = "own code"
# After the name of a package that came from no index, since its version alone does not tell what it is.
SOURCE = " source"
LOCAL_FILES = "local files"
MAX_SOURCE_LENGTH = 200
# Every run records the first three. Their own requirements have no part in training.
_NOT_FOLLOWED = frozenset(["torch", "numpy", "gymnasium", "rlcore", "rldeck", "typing_extensions"])


def provenance(modules: Iterable[str]) -> dict[str, str]:
    """`modules` define the environment, its wrappers and the algorithm."""
    sources: dict[str, bytes] = {}
    packages: set[str] = set()
    for name in modules:
        if (spec := _find(name)) and is_own_file(name, spec.origin):
            _follow_own(name, sources, packages)
        elif spec:
            # Many import what they need only to render.
            packages |= {imported for imported in (name, *_imports(spec)) if imported in sys.modules}
    digest = hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()[:16]
    return _versions(packages) | ({OWN_CODE: digest} if sources else {})


def own_files(modules: Iterable[str]) -> dict[str, Path]:
    """By name, the user's own modules among these and all that they import."""
    sources: dict[str, bytes] = {}
    for name in modules:
        _follow_own(name, sources, set())
    return {name: Path(spec.origin) for name in sources if (spec := _find(name)) and spec.origin}


def installed_version(package: str) -> str | None:
    """Or, for a name that ends in `SOURCE`, where the package was installed from."""
    try:
        if package.endswith(SOURCE):
            return _source(package.removesuffix(SOURCE))
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _source(package: str) -> str | None:
    """As pip would take it, from what the installer recorded after PEP 610. None for an index."""
    try:
        recorded = json.loads(metadata.distribution(package).read_text("direct_url.json") or "")
        url, vcs = urlsplit(recorded["url"]), recorded.get("vcs_info")
        # A runtime is shown to everyone in the project, so credentials go. The user of SSH is none.
        host = url.netloc if url.netloc.startswith("git@") else url.netloc.rpartition("@")[2]
        source = f"{url.scheme}://{host}{url.path}"
        source = f"{vcs['vcs']}+{source}@{vcs['commit_id']}" if vcs else source
    except (ValueError, LookupError, TypeError):
        return None
    if subdirectory := recorded.get("subdirectory"):
        source += f"#subdirectory={subdirectory}"
    # A path may be a worker's scratch folder, which is another in each attempt.
    return LOCAL_FILES if url.scheme == "file" or len(source) > MAX_SOURCE_LENGTH else source


def _follow_own(name: str, sources: dict[str, bytes], packages: set[str]) -> None:
    if name in sources or not (spec := _find(name)):
        return
    if spec.has_location and not is_own_file(name, spec.origin):
        packages.add(name)
    elif spec.has_location and spec.origin:
        sources[name] = Path(spec.origin).read_bytes()
        for imported in (spec.parent, *_imports(spec)):
            _follow_own(imported or "", sources, packages)


def _find(name: str) -> ModuleSpec | None:
    """Imports nothing, since a module that is imported inside a function may not be loaded yet."""
    if module := sys.modules.get(name):
        file = vars(module).get("__file__")
        script = spec_from_file_location(name, file) if file and name == "__main__" else None
        return script or vars(module).get("__spec__")
    parent, _, _ = name.rpartition(".")
    if not parent:
        return PathFinder.find_spec(name) if name else None
    package = _find(parent)
    folders = package and package.submodule_search_locations
    # By its last name alone, as the finder would look for a parent that may not be loaded.
    found = PathFinder.find_spec(name.rpartition(".")[2], list(folders)) if folders else None
    if found:
        found.name = name
    return found


def _imports(spec: ModuleSpec) -> frozenset[str]:
    if not (spec.origin and spec.origin.endswith(".py") and Path(spec.origin).is_file()):
        return frozenset()
    return _imports_in(Path(spec.origin).read_bytes(), spec.parent or "")


@cache
def _imports_in(source: bytes, package: str) -> frozenset[str]:
    names: set[str] = set()
    with suppress(SyntaxError):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and node.level <= len(package and package.split(".")):
                module = resolve_name("." * node.level + (node.module or ""), package)
                names |= {module, *(f"{module}.{alias.name}" for alias in node.names)}
    return frozenset(names)


def _versions(modules: set[str]) -> dict[str, str]:
    top_levels = {name.partition(".")[0] for name in modules} - _NOT_FOLLOWED - sys.stdlib_module_names
    versions: dict[str, str] = {}
    pending = [package for name in top_levels for package in _packages_by_module().get(name, ())]
    while pending:
        package = _canonical(pending.pop())
        if package not in versions and (version := installed_version(package)):
            versions[package] = version
            if source := _source(package):
                versions[package + SOURCE] = source
            pending += _loaded_requirements(package)
    return dict(sorted(versions.items()))


def _loaded_requirements(package: str) -> Iterator[str]:
    lines = [line for line in metadata.requires(package) or () if "extra ==" not in line]
    required = {_canonical(re.split(r"[^\w.-]", line)[0]) for line in lines}
    for module, packages in _packages_by_module().items():
        if module in sys.modules and module not in _NOT_FOLLOWED:
            yield from required.intersection(map(_canonical, packages))


def _canonical(package: str) -> str:
    return re.sub(r"[-_.]+", "-", package).lower()


_packages_by_module = cache(metadata.packages_distributions)
