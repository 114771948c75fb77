"""Zips the user's own code that a spec runs, so that a training folder can take it to a server."""

import ast
import io
import os
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from rlcore.core.references import is_own_code
from rlcore.spec.experiment import ExperimentSpec
from rlcore.training.provenance import own_files

MAX_DATA_FILE_BYTES = 16 * 2**20


def code_archive(spec: ExperimentSpec) -> bytes:
    """The own modules that the spec imports, the data files that they or it name, and requirements.txt.

    Not the whole current folder, which on a cluster may be a home folder. Empty with no own module.
    """
    origins = own_files(name.partition(":")[0] for name in spec.names if is_own_code(name))
    if not origins:
        return b""
    here = Path.cwd()
    arguments = spec.model_dump(mode="json", exclude={"dataset", "start_from", "name", "project", "tags"})
    files = dict(_named_files(["requirements.txt", *_strings_in(repr(arguments))], here, here))
    for module, path in origins.items():
        root = path.parents[module.count(".") + (path.stem == "__init__")]
        names = _strings_in(path.read_bytes()) if path.suffix == ".py" else []
        files |= dict([*_named_files(names, here, here), *_named_files(names, path.parent, root)])
        files[path.relative_to(root).as_posix()] = path
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, path in sorted(files.items()):
            # With no date, so that the same files give the same bytes.
            member = zipfile.ZipInfo(name)
            member.external_attr = path.stat().st_mode << 16
            archive.writestr(member, path.read_bytes(), zipfile.ZIP_DEFLATED)
    return content.getvalue()


def _strings_in(source: str | bytes) -> list[str]:
    with suppress(SyntaxError):
        constants = (node.value for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Constant))
        return [value for value in constants if isinstance(value, str)]
    return []


def _named_files(names: list[str], folder: Path, root: Path) -> Iterator[tuple[str, Path]]:
    """Those of `names` that are small files, seen from `folder`, by their paths from `root`."""
    for name in names:
        # Most are no paths at all.
        with suppress(OSError, ValueError):
            path = Path(os.path.normpath(folder / name))
            relative = path.relative_to(root)
            # A hidden file, such as .env, may hold secrets.
            is_hidden = any(part.startswith(".") for part in relative.parts)
            if not is_hidden and path.is_file() and path.stat().st_size <= MAX_DATA_FILE_BYTES:
                yield relative.as_posix(), path
